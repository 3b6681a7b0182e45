load("//nnc/cuda:rules.bzl", "emulated_test")
load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "train",
    srcs = [
        "checkpoint.cc",
        "checkpoint.h",
        "learner.cc",
        "processes.cc",
        "replicas.cc",
        "replicas.h",
        "state_names.h",
        "train.cc",
    ],
    hdrs = [
        "learner.h",
        "processes.h",
        "train.h",
    ],
    implementation_deps = ["//nnc/dynamic:low_level"],
    visibility = ["//visibility:public"],
    deps = [
        "//models/data",
        "//models/io",
        "//models/io:file",
        "//models/io:json",
        "//models/layers",
        "//models/layers:tools",
        "//models/optim",
        "//nnc/cuda:loader",
        "//nnc/distributed",
        "//nnc/dynamic:observer",
        "//nnc/ops",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "run_folder",
    srcs = ["run_folder.cc"],
    hdrs = ["run_folder.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//models/deploy",
        "//models/io:file",
        "@libraries//:absl",
    ],
)

nnc_test(
    name = "train_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":train",
        "//tests/support",
        "//viz/dot",
    ],
)

emulated_test(
    name = "train_cuda_emulated_test",
    filter = "*cuda*-*cuda_eager",
    settings = {"GPUS": 2},
    test = ":train_test",
)
