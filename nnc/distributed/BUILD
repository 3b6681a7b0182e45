load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "distributed",
    srcs = ["group.cc"],
    hdrs = ["group.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/cuda:loader",
        "//nnc/dynamic",
        "@libraries//:absl",
    ],
)

nnc_test(
    name = "group_test",
    deps = [
        ":distributed",
        "//nnc/cuda:loader",
        "//tests/support",
    ],
)
