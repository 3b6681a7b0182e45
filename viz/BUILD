load("//tools:rules.bzl", "nnc_binary")

nnc_binary(
    name = "nnc-view",
    data = ["//nnc/cuda:backend"],
    visibility = ["//visibility:public"],
    deps = ["//viz/cli"],
)
