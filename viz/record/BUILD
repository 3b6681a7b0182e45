load("//tools:rules.bzl", "nnc_library", "nnc_test")

package(default_visibility = ["//visibility:public"])

nnc_library(
    name = "record",
    srcs = ["program.cc"],
    hdrs = [
        "program.h",
        "records.h",
    ],
    implementation_deps = ["@libraries//:absl"],
    deps = ["//nnc/core"],
)

nnc_library(
    name = "labels",
    srcs = ["labels.cc"],
    hdrs = ["labels.h"],
    implementation_deps = ["@libraries//:absl"],
    deps = [":record"],
)

nnc_library(
    name = "encoding",
    srcs = [
        "encoding.cc",
        "fields.h",
        "validate.cc",
        "wire.cc",
        "wire.h",
    ],
    hdrs = [
        "encoding.h",
        "validate.h",
    ],
    implementation_deps = ["@libraries//:absl"],
    deps = [":record"],
)

nnc_library(
    name = "descriptor",
    srcs = ["descriptor.cc"],
    hdrs = ["descriptor.h"],
    implementation_deps = ["//nnc/core"],
)

nnc_library(
    name = "recording",
    srcs = [
        "index.cc",
        "index.h",
        "recording.cc",
        "recording_writer.cc",
        "wire.h",
    ],
    hdrs = ["recording.h"],
    implementation_deps = [
        ":descriptor",
        "//models/io:file",
        "@libraries//:absl",
    ],
    deps = [
        ":encoding",
        ":record",
    ],
)

nnc_library(
    name = "socket",
    srcs = ["socket.cc"],
    hdrs = ["socket.h"],
    implementation_deps = ["@libraries//:absl"],
    deps = [
        ":descriptor",
        ":encoding",
        ":record",
    ],
)

nnc_library(
    name = "describe",
    srcs = [
        "describe.cc",
        "describe_step.cc",
        "describe_step.h",
    ],
    hdrs = ["describe.h"],
    implementation_deps = [
        "//nnc/compiler",
        "//nnc/dynamic:observer",
        "@libraries//:absl",
    ],
    deps = [
        ":record",
        "//nnc/runtime",
        "//nnc/symbolic",
    ],
)

nnc_test(
    name = "format_test",
    srcs = [
        "encoding_test.cc",
        "example_records.cc",
        "example_records.h",
        "recording_test.cc",
        "socket_test.cc",
        "wire.h",
    ],
    deps = [
        ":encoding",
        ":labels",
        ":recording",
        ":socket",
        "//models/io:file",
        "//tests/support:fuzz",
        "//viz/dot:program_dot",
    ],
)

nnc_test(
    name = "describe_test",
    deps = [
        ":describe",
        ":encoding",
        "//nnc/compiler",
        "//nnc/dynamic:observer",
        "//nnc/ops",
        "//tests/random_graphs:random_program",
        "//viz/dot",
        "//viz/dot:program_dot",
    ],
)
