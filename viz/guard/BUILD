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
