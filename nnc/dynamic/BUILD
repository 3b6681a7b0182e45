load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "dynamic",
    hdrs = glob(["*.h"]),
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/command",
        "//nnc/core",
        "//nnc/runtime",
        "//nnc/symbolic",
        "@libraries//:absl",
    ],
)
