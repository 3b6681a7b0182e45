load("//tools:rules.bzl", "nnc_library", "nnc_test")

# All of the back end that needs neither a GPU nor NVIDIA's headers, but for the printer.
nnc_library(
    name = "planning",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//nnc/cuda:__subpackages__"],
    deps = [
        "//nnc/command",
        "//nnc/core",
        "//nnc/cuda/codegen",
        "//nnc/cuda/conv",
        "//nnc/kernel",
        "//nnc/runtime",
        "@libraries//:absl",
    ],
)

nnc_test(
    name = "planning_test",
    deps = [":planning"],
)
