load("//tools:rules.bzl", "nnc_library")

package(default_visibility = ["//viz:__subpackages__"])

nnc_library(
    name = "bench",
    hdrs = ["bench.h"],
)
