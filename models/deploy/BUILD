load("//nnc/cuda:rules.bzl", "emulated_test")
load("//tools:rules.bzl", "nnc_library", "nnc_test")

# Graphs for every batch size: finding, storing and replaying them.
nnc_library(
    name = "graph",
    srcs = [
        "exportable_ops.cc",
        "portable_graph.cc",
        "replay.cc",
        "tracing.cc",
    ],
    hdrs = [
        "exportable_ops.h",
        "portable_graph.h",
        "replay.h",
        "tracing.h",
    ],
    visibility = ["//viz/guard:__pkg__"],
    deps = [
        "//models/io:json",
        "//models/io:tensor_map",
        "//nnc/core",
        "//nnc/dynamic",
        "//nnc/dynamic:low_level",
        "//nnc/ops",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "files",
    srcs = [
        "exported_model.cc",
        "metadata.h",
        "model_folder.cc",
    ],
    hdrs = [
        "exported_model.h",
        "model_folder.h",
    ],
    deps = [
        ":graph",
        "//models/config",
        "//models/data",
        "//models/io",
        "//models/io:file",
        "//models/layers",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "deploy",
    srcs = [
        "batch_plan.cc",
        "batch_plan.h",
        "predictor.cc",
    ],
    hdrs = ["predictor.h"],
    implementation_deps = ["//nnc/compiler"],
    visibility = ["//visibility:public"],
    deps = [
        ":files",
        ":graph",
        "@libraries//:absl",
    ],
)

nnc_test(
    name = "deploy_test",
    deps = [
        ":deploy",
        ":graph",
        "//models/layers",
        "//nnc/ops",
        "//tests/op_table",
        "//tests/support",
        "//tests/support:fuzz",
    ],
)

emulated_test(
    name = "deploy_cuda_emulated_test",
    test = ":deploy_test",
)
