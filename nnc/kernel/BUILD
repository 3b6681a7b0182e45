load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "kernel",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/core",
        "@libraries//:absl",
    ],
)

nnc_test(
    name = "kernel_test",
    deps = [":kernel"],
)
