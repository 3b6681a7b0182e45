load("//tools:rules.bzl", "nnc_binary")

nnc_binary(
    name = "nnc",
    data = [
        "//nnc/cuda:backend",
        "//nnc/distributed/mpi:backend",
    ],
    visibility = ["//visibility:public"],
    deps = ["//tools/cli"],
)

exports_files(["environment"])
