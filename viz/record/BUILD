load("//tools:rules.bzl", "nnc_library")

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
    hdrs = [
        "encoding.h",
        "validate.h",
    ],
    deps = [":record"],
)

nnc_library(
    name = "descriptor",
    hdrs = ["descriptor.h"],
)

nnc_library(
    name = "recording",
    hdrs = ["recording.h"],
    deps = [
        ":encoding",
        ":record",
    ],
)

nnc_library(
    name = "socket",
    hdrs = ["socket.h"],
    deps = [
        ":descriptor",
        ":encoding",
        ":record",
    ],
)

nnc_library(
    name = "describe",
    hdrs = ["describe.h"],
    deps = [
        ":record",
        "//nnc/runtime",
        "//nnc/symbolic",
    ],
)
