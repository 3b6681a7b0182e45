load("//tools:rules.bzl", "nnc_library")

# Parsing flags takes no time, and optimising CLI11 takes a lot.
nnc_library(
    name = "cli11",
    srcs = ["cli11.cc"],
    defines = ["CLI11_COMPILE"],
    optimize = False,
    deps = ["@libraries//:cli11"],
)

nnc_library(
    name = "cli",
    srcs = [
        "bench.cc",
        "commands.h",
        "dot.cc",
        "eval.cc",
        "info.cc",
        "main.cc",
        "merge.cc",
        "predict.cc",
        "printing.h",
        "train.cc",
    ],
    linkstatic = True,
    optimize = False,
    visibility = ["//tools:__pkg__"],
    deps = [
        ":cli11",
        "//models/config",
        "//models/data",
        "//models/deploy",
        "//models/io",
        "//models/io:file",
        "//models/io:json",
        "//models/layers:tools",
        "//models/optim",
        "//models/train",
        "//models/train:run_folder",
        "//models/zoo",
        "//nnc/compiler",
        "//nnc/core",
        "//nnc/dynamic",
        "//nnc/ops",
        "//tools/bench",
        "//tools/bench:trials",
        "//tools/bench:workloads",
        "//viz/dot",
        "@libraries//:absl",
        "@libraries//:indicators",
    ],
)
