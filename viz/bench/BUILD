load("//tools:rules.bzl", "nnc_library")

package(default_visibility = [
    "//tests:__subpackages__",
    "//viz:__subpackages__",
])

nnc_library(
    name = "bench",
    hdrs = ["bench.h"],
)

nnc_library(
    name = "large_program",
    srcs = ["large_program.cc"],
    hdrs = ["large_program.h"],
    implementation_deps = ["@libraries//:absl"],
    deps = ["//viz/record"],
)

nnc_library(
    name = "analysis",
    srcs = ["analysis.cc"],
    deps = [
        ":bench",
        ":large_program",
        "//viz/analysis",
        "//viz/record:labels",
        "//viz/record:recording",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "window",
    srcs = ["window.cc"],
    copts = ["-O1"],
    deps = [
        ":bench",
        "//models/layers",
        "//models/optim",
        "//nnc/dynamic",
        "//nnc/ops",
        "//tools/bench:subprocess",
        "//viz/probe",
        "//viz/viewer:all_panels",
        "//viz/viewer:window",
    ],
)

nnc_library(
    name = "parts",
    srcs = ["parts.cc"],
    hdrs = ["parts.h"],
    implementation_deps = [
        ":analysis",
        ":window",
        "//viz/record:descriptor",
        "@libraries//:absl",
    ],
    deps = [":bench"],
)
