load("//tools:rules.bzl", "nnc_library")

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
    # The root is empty unless nnc is another workspace's dependency.
    local_defines = ['NNC_SAMPLE_FOLDER=\\"./%s/%s/fashion_mnist\\"' % (
        package_relative_label(":data").workspace_root,
        package_name(),
    )],
    visibility = ["//visibility:public"],
    deps = [
        "//models/io:file",
        "//nnc/core",
        "//nnc/dynamic",
        "@libraries//:absl",
        "@libraries//:zlib",
    ],
)
