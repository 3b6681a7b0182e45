load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "support",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    data = ["//nnc/cuda:backend"],
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/core",
        "//nnc/dynamic",
        "@libraries//:gtest",
    ],
)
