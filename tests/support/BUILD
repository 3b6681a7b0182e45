load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "support",
    testonly = True,
    srcs = glob(["*.cc"]),
    hdrs = glob(
        ["*.h"],
        exclude = ["fuzz.h"],
    ),
    data = ["//nnc/cuda:backend"],
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/core",
        "//nnc/dynamic",
        "@libraries//:gtest",
    ],
)

nnc_library(
    name = "fuzz",
    testonly = True,
    hdrs = ["fuzz.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/core",
        "@libraries//:gtest",
    ],
)
