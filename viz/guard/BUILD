load("//nnc/cuda:rules.bzl", "emulated_test")
load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "statistics",
    srcs = [
        "host_statistics.cc",
        "host_statistics.h",
        "statistics.cc",
    ],
    hdrs = ["statistics.h"],
    copts = ["-fopenmp"],
    implementation_deps = [
        "//nnc/command",
        "//nnc/core",
        "@libraries//:openmp",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/dynamic",
        "//viz/record",
    ],
)

nnc_library(
    name = "evaluate",
    srcs = ["evaluate.cc"],
    hdrs = ["evaluate.h"],
    implementation_deps = [
        "//nnc/dynamic:low_level",
        "//nnc/dynamic:observer",
    ],
    visibility = ["//visibility:public"],
    deps = ["//nnc/dynamic:inspection"],
)

nnc_library(
    name = "guard",
    srcs = [
        "check.cc",
        "diagnose.cc",
        "diagnose.h",
        "failure_file.cc",
        "failure_file.h",
        "guard.cc",
        "replayable_ops.cc",
        "replayable_ops.h",
    ],
    hdrs = [
        "check.h",
        "failure.h",
        "guard.h",
    ],
    implementation_deps = [
        ":evaluate",
        ":statistics",
        "//models/deploy:graph",
        "//nnc/cuda:loader",
        "//nnc/dynamic:observer",
        "//nnc/ops",
        "//viz/record:describe",
        "//viz/record:labels",
        "//viz/record:recording",
        "@libraries//:absl",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/core",
        "//viz/record",
    ],
)

nnc_test(
    name = "statistics_test",
    deps = [
        ":statistics",
        "//tests/support",
    ],
)

emulated_test(
    name = "emulated_statistics_test",
    test = ":statistics_test",
)

nnc_test(
    name = "guard_test",
    deps = [
        ":guard",
        "//models/layers",
        "//models/optim",
        "//models/train",
        "//nnc/dynamic:observer",
        "//tests/support",
        "//viz/record:recording",
    ],
)

emulated_test(
    name = "emulated_guard_test",
    settings = {"GPUS": 2},
    test = ":guard_test",
)
