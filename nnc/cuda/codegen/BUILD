load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "codegen",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//nnc/cuda:__subpackages__"],
    deps = [
        "//nnc/core",
        "//nnc/kernel",
        "@libraries//:absl",
    ],
)
