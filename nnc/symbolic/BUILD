load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "symbolic",
    srcs = ["graph.cc"],
    hdrs = ["graph.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/command",
        "//nnc/core",
        "@libraries//:absl",
    ],
)
