load("//tools:rules.bzl", "nnc_library", "nnc_test")

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "sample",
    srcs = glob(["fashion_mnist/*.gz"]),
    visibility = ["//tests:__subpackages__"],
)

nnc_library(
    name = "host",
    srcs = ["host.cc"],
    hdrs = ["host.h"],
    visibility = ["//visibility:private"],
    deps = [
        "//models/io:file",
        "//nnc/core",
        "//nnc/dynamic",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "frame",
    srcs = [
        "frame.cc",
        "loader.cc",
    ],
    hdrs = [
        "frame.h",
        "loader.h",
    ],
    deps = [
        ":host",
        "//nnc/ops",
    ],
)

nnc_library(
    name = "schema",
    srcs = ["schema.cc"],
    hdrs = ["schema.h"],
    deps = [
        ":host",
        "//models/io:json",
        "//nnc/ops",
    ],
)

nnc_library(
    name = "image",
    srcs = [
        "augment.cc",
        "image.cc",
    ],
    hdrs = [
        "augment.h",
        "image.h",
    ],
    copts = ["-O3"],  # Vectorises the loops over pixels.
    deps = [
        ":frame",
        ":host",
        "@libraries//:jpeg",
        "@libraries//:png",
    ],
)

# The files of a data set, of whatever kind.
nnc_library(
    name = "data",
    srcs = [
        "array_data.cc",
        "cell_number.cc",
        "cell_number.h",
        "csv.cc",
        "dataset.cc",
        "dataset_options.cc",
        "idx.cc",
        "image_data.cc",
        "mnist.cc",
        "npy.cc",
        "records.cc",
        "sources.cc",
        "sources.h",
        "table.cc",
        "table.h",
        "table_data.cc",
    ],
    hdrs = [
        "csv.h",
        "dataset.h",
        "idx.h",
        "mnist.h",
        "npy.h",
        "records.h",
    ],
    additional_compiler_inputs = [":sample"],
    # Where the assembler finds the sample if nnc is another workspace's dependency.
    copts = ["-Wa,-I./" + package_relative_label(":data").workspace_root],
    deps = [
        ":frame",
        ":host",
        ":image",
        ":schema",
        "//models/io:crc32c",
        "//models/io:embed",
        "@libraries//:fast_float",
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

nnc_test(
    name = "frame_test",
    deps = [
        ":data",
        "//tests/support",
        "//tests/support:fuzz",
    ],
)

nnc_test(
    name = "files_test",
    deps = [
        ":data",
        "//tests/support",
        "//tests/support:fuzz",
        "@libraries//:jpeg",
        "@libraries//:zlib",
    ],
)

nnc_test(
    name = "table_test",
    deps = [
        ":data",
        "//tests/support",
        "//tests/support:fuzz",
    ],
)
