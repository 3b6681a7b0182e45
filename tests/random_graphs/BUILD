load("//nnc/cuda:rules.bzl", "emulated_test")
load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "random_program",
    testonly = True,
    srcs = ["random_program.cc"],
    hdrs = ["random_program.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/dynamic",
        "//nnc/ops",
    ],
)

nnc_library(
    name = "properties",
    testonly = True,
    srcs = ["random_graphs_test.cc"],
    deps = [
        ":random_program",
        "//nnc/compiler",
        "//nnc/ops",
        "//nnc/runtime",
        "//tests/support",
    ],
    alwayslink = True,
)

nnc_test(
    name = "random_graphs_test",
    srcs = [],
    deps = [":properties"],
)

nnc_test(
    name = "random_graphs_avx2_test",
    srcs = [],
    args = ["--gtest_filter=*cpu*"],
    env = {"NNC_CPU_ISA": "avx2"},
    deps = [":properties"],
)

emulated_test(
    name = "random_graphs_cuda_emulated_test",
    test = ":random_graphs_test",
)
