load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "compiler",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/command",
        "//nnc/core",
        "//nnc/kernel",
        "//nnc/runtime",
        "//nnc/symbolic",
        "@libraries//:absl",
    ],
)

nnc_test(
    name = "compiler_test",
    deps = [
        ":compiler",
        "//nnc/dynamic:inspection",
        "//nnc/ops",
    ],
)

nnc_test(
    name = "tile_loops_test",
    deps = [
        ":compiler",
        "//nnc/cpu",
        "//nnc/dynamic",
        "//nnc/ops",
    ],
)
