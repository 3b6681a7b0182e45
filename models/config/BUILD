load("//nnc/cuda:rules.bzl", "emulated_test")
load("//tools:rules.bzl", "nnc_library", "nnc_test")

# Unlike the rest, this runs in every step.
nnc_library(
    name = "graph",
    srcs = [
        "graph.cc",
        "reader.cc",
    ],
    hdrs = [
        "graph.h",
        "input.h",
        "reader.h",
    ],
    deps = [
        "//models/io:json",
        "//models/layers",
        "//nnc/core",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "config",
    srcs = [
        "config.cc",
        "layer_table.cc",
        "layer_table.h",
        "network.cc",
        "network.h",
        "training.cc",
    ],
    hdrs = [
        "config.h",
        "layer_registry.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":graph",
        "//models/io:file",
        "//models/io:json",
        "//models/layers",
        "//models/optim",
        "//nnc/core",
        "//nnc/ops",
        "@libraries//:absl",
    ],
)

nnc_test(
    name = "config_test",
    data = ["//tests/deploy:p01.json"],
    deps = [
        ":config",
        "//models/layers",
        "//models/layers:tools",
        "//models/optim",
        "//models/zoo",
        "//nnc/ops",
        "//tests/support",
        "//tests/support:fuzz",
        "@libraries//:absl",
    ],
)

emulated_test(
    name = "emulated_test",
    test = ":config_test",
)
