load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "zoo",
    srcs = ["zoo.cc"],
    hdrs = ["zoo.h"],
    additional_compiler_inputs = glob(["*.json"]),
    # Where the assembler finds them if nnc is another workspace's dependency.
    copts = ["-Wa,-I./" + package_relative_label(":zoo").workspace_root],
    visibility = ["//visibility:public"],
    deps = [
        "//models/config",
        "//models/layers",
        "//nnc/core",
        "//nnc/dynamic",
        "//nnc/ops",
        "@libraries//:absl",
    ],
)
