load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "zoo",
    srcs = ["zoo.cc"],
    hdrs = ["zoo.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//models/layers",
        "//nnc/dynamic",
        "//nnc/ops",
        "@libraries//:absl",
    ],
)
