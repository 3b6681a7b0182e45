load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "conv",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//nnc/cuda:__subpackages__"],
    deps = [
        "//nnc/command",
        "//nnc/cuda/codegen",
        "@libraries//:absl",
    ],
)
