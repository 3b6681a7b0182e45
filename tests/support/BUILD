load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "support",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    data = ["//nnc/cuda:backend"],
    optimize = False,
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/core",
        "//nnc/dynamic",
        "@libraries//:gtest",
    ],
)
