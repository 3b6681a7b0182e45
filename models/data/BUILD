load("//tools:rules.bzl", "nnc_library", "nnc_test")

filegroup(
    name = "sample",
    srcs = glob(["fashion_mnist/*.gz"]),
    visibility = ["//tests:__subpackages__"],
)

nnc_library(
    name = "data",
    srcs = [
        "idx.cc",
        "loader.cc",
        "mnist.cc",
    ],
    hdrs = glob(["*.h"]),
    additional_compiler_inputs = [":sample"],
    # Where the assembler finds the sample if nnc is another workspace's dependency.
    copts = ["-Wa,-I./" + package_relative_label(":data").workspace_root],
    visibility = ["//visibility:public"],
    deps = [
        "//models/io:file",
        "//nnc/core",
        "//nnc/dynamic",
        "@libraries//:absl",
        "@libraries//:zlib",
    ],
)

nnc_test(
    name = "data_test",
    deps = [
        ":data",
        "//tests/support",
        "@libraries//:zlib",
    ],
)
