load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "cpu",
    srcs = [
        "backend.cc",
        "barrier.h",
        "executor.cc",
        "executor.h",
        "tasks.cc",
        "tasks.h",
    ],
    hdrs = ["backend.h"],
    copts = ["-fopenmp"],
    implementation_deps = [
        "//nnc/cpu/contraction",
        "//nnc/cpu/jit",
        "@libraries//:absl",
        "@libraries//:openmp",
    ],
    visibility = ["//visibility:public"],
    deps = ["//nnc/runtime"],
)

nnc_test(
    name = "backend_test",
    copts = ["-fopenmp"],
    deps = [
        ":cpu",
        "//nnc/command",
        "//nnc/core",
        "//nnc/kernel",
        "//nnc/runtime",
        "@libraries//:openmp",
    ],
)
