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
    name = "graph",
    srcs = ["graph.cc"],
    deps = [
        ":bench",
        ":large_program",
        "//nnc/core",
        "//viz/record:recording",
        "//viz/viewer:shell",
        "//viz/viewer/graph",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "probe",
    srcs = [
        "bounds.cc",
        "overhead.cc",
    ],
    copts = ["-O1"],
    deps = [
        ":bench",
        "//models/layers",
        "//models/optim",
        "//nnc/dynamic",
        "//nnc/dynamic:observer",
        "//nnc/ops",
        "//tools/bench",
        "//tools/bench:workloads",
        "//viz/probe",
        "//viz/probe:internal_headers",
        "//viz/record:recording",
        "//viz/record:socket",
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
        "//tools/bench",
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
        ":graph",
        ":probe",
        ":window",
        "//viz/record:descriptor",
        "@libraries//:absl",
    ],
    deps = [":bench"],
)
