load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "optim",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ) + ["update_rule.h"],
    hdrs = glob(
        ["*.h"],
        exclude = ["update_rule.h"],
    ),
    implementation_deps = ["//nnc/dynamic:low_level"],
    visibility = ["//visibility:public"],
    deps = [
        "//models/io:tensor_map",
        "//models/layers",
        "//nnc/command",
        "//nnc/core",
        "//nnc/dynamic",
        "//nnc/ops",
        "@libraries//:absl",
    ],
)

nnc_test(
    name = "optim_test",
    deps = [
        ":optim",
        "//models/layers",
        "//nnc/ops",
        "//nnc/runtime",
        "//tests/support",
    ],
)
