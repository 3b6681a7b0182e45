load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "jit",
    hdrs = ["jit.h"],
    visibility = ["//nnc/cpu:__subpackages__"],
    deps = ["//nnc/kernel"],
)
