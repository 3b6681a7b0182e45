load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "file",
    srcs = ["file.cc"],
    hdrs = ["file.h"],
    visibility = [
        "//models:__subpackages__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//nnc/core",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "tensor_map",
    hdrs = ["tensor_map.h"],
    visibility = ["//visibility:public"],
    deps = ["//nnc/dynamic"],
)

nnc_library(
    name = "io",
    srcs = ["safetensors.cc"],
    hdrs = ["safetensors.h"],
    visibility = ["//visibility:public"],
    deps = [
        ":file",
        ":tensor_map",
        "//nnc/core",
        "//nnc/dynamic",
        "@libraries//:absl",
        "@libraries//:json",
    ],
)

nnc_test(
    name = "safetensors_test",
    deps = [
        ":io",
        "//nnc/dynamic",
        "//tests/support",
    ],
)

nnc_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/core",
        "@libraries//:absl",
        "@libraries//:json",
    ],
)

nnc_test(
    name = "json_test",
    deps = [":json"],
)
