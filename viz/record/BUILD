load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "record",
    hdrs = [
        "program.h",
        "records.h",
    ],
    visibility = ["//visibility:public"],
    deps = ["//nnc/core"],
)
