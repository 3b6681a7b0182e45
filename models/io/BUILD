load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "file",
    srcs = ["file.cc"],
    hdrs = ["file.h"],
    visibility = [
        "//models:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
        "//viz:__subpackages__",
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
    srcs = [
        "safetensors.cc",
        "safetensors_header.cc",
        "safetensors_header.h",
    ],
    hdrs = ["safetensors.h"],
    implementation_deps = [
        ":crc32c",
        ":json",
        "//nnc/dynamic:low_level",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":file",
        ":tensor_map",
        "//nnc/core",
        "//nnc/dynamic",
        "@libraries//:absl",
    ],
)

nnc_test(
    name = "safetensors_test",
    data = ["python_round_trip.py"],
    env_inherit = ["NNC_SAFETENSORS_PYTHON"],
    deps = [
        ":crc32c",
        ":file",
        ":io",
        "//nnc/dynamic",
        "//tests/support",
        "//tests/support:fuzz",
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

nnc_library(
    name = "crc32c",
    hdrs = ["crc32c.h"],
    visibility = ["//models:__subpackages__"],
    deps = ["@libraries//:crc32c"],
)

nnc_library(
    name = "embed",
    hdrs = ["embed.h"],
    visibility = [
        "//models:__subpackages__",
        "//viz:__subpackages__",
    ],
)
