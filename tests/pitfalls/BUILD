load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "pitfall",
    testonly = True,
    hdrs = ["pitfall.h"],
    deps = [
        "//nnc/ops",
        "//tests/support",
    ],
)

nnc_test(
    name = "numerics_test",
    deps = [":pitfall"],
)

nnc_test(
    name = "shapes_test",
    deps = [":pitfall"],
)

nnc_test(
    name = "large_test",
    tags = ["large"],
    deps = [":pitfall"],
)
