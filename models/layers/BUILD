load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "layers",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ) + ["module_impl.h"],
    hdrs = glob(
        ["*.h"],
        exclude = ["module_impl.h"],
    ),
    visibility = ["//visibility:public"],
    deps = [
        "//models/io:tensor_map",
        "//nnc/core",
        "//nnc/dynamic",
        "//nnc/ops",
        "@libraries//:absl",
    ],
)

nnc_test(
    name = "layers_test",
    deps = [
        ":layers",
        "//nnc/ops",
        "//nnc/symbolic",
        "//tests/support",
    ],
)
