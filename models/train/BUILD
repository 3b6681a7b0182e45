load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "train",
    srcs = ["classifier.cc"],
    hdrs = ["classifier.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//models/data",
        "//models/layers",
        "//models/optim",
        "//nnc/ops",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "run_folder",
    srcs = ["run_folder.cc"],
    hdrs = ["run_folder.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//models/io:file",
        "@libraries//:absl",
    ],
)
