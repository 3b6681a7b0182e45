load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "dynamic",
    srcs = glob(
        [
            "*.cc",
            "internal/*",
        ],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/command",
        "//nnc/compiler",
        "//nnc/core",
        "//nnc/cpu",
        "//nnc/cuda:loader",
        "//nnc/runtime",
        "//nnc/symbolic",
        "@libraries//:absl",
    ],
)

nnc_test(
    name = "dynamic_test",
    srcs = glob(["*_test.cc"]),
    # One test runs out of memory on purpose.
    env = {"ASAN_OPTIONS": "allocator_may_return_null=1"},
    deps = [
        ":dynamic",
        "//nnc/ops",
        "//tests/support",
    ],
)
