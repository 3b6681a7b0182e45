load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "core",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
    deps = ["@libraries//:absl"],
)

nnc_test(
    name = "core_test",
    deps = [":core"],
)
