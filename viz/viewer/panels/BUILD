load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "panels",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "panels.h",
        ],
    ),
    hdrs = ["panels.h"],
    visibility = ["//viz:__subpackages__"],
    deps = [
        "//nnc/core",
        "//viz/analysis",
        "//viz/analysis:index",
        "//viz/record",
        "//viz/record:labels",
        "//viz/viewer:state",
        "//viz/viewer:ui",
        "@libraries//:absl",
        "@libraries//:imgui",
    ],
)

nnc_test(
    name = "panels_test",
    deps = [
        ":panels",
        "//viz/record:socket",
        "//viz/viewer:harness",
        "@libraries//:absl",
    ],
)
