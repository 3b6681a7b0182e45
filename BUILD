load("//tools:rules.bzl", "nnc_library")

exports_files(["README.md"])

nnc_library(
    name = "nnc",
    hdrs = ["nnc/nnc.h"],
    data = [
        "//nnc/cuda:backend",
        "//nnc/distributed/mpi:backend",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//models/config",
        "//models/data",
        "//models/deploy",
        "//models/io",
        "//models/layers",
        "//models/layers:tools",
        "//models/optim",
        "//models/train",
        "//models/zoo",
        "//nnc/core",
        "//nnc/cuda:loader",
        "//nnc/distributed",
        "//nnc/dynamic",
        "//nnc/ops",
        "//viz/dot",
        "//viz/guard",
        "//viz/probe",
        "//viz/probe:environment",
    ],
)
