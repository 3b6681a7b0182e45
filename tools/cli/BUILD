load("//tools:rules.bzl", "nnc_library")

# Parsing flags takes no time, and fully optimising CLI11 takes a lot.
nnc_library(
    name = "cli11",
    srcs = ["cli11.cc"],
    copts = ["-O1"],
    defines = ["CLI11_COMPILE"],
    deps = ["@libraries//:cli11"],
)

nnc_library(
    name = "printing",
    hdrs = ["printing.h"],
    visibility = ["//viz/cli:__pkg__"],
    deps = [
        "//models/io:json",
        "//nnc/core",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "program",
    srcs = ["program.cc"],
    hdrs = ["program.h"],
    copts = ["-O1"],
    implementation_deps = [
        ":printing",
        "//nnc/compiler",
        "//viz/dot:program_dot",
        "//viz/guard",
    ],
    visibility = ["//viz/cli:__pkg__"],
    deps = [":cli11"],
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
        "run_display.cc",
        "run_display.h",
        "run_settings.cc",
        "run_settings.h",
        "run_watching.cc",
        "run_watching.h",
        "train.cc",
    ],
    copts = ["-O1"],
    linkstatic = True,
    visibility = ["//tools:__pkg__"],
    deps = [
        ":printing",
        ":program",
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
        "//nnc/distributed",
        "//nnc/dynamic",
        "//nnc/ops",
        "//tools/bench",
        "//tools/bench:trials",
        "//tools/bench:workloads",
        "//viz/dot",
        "//viz/guard",
        "//viz/probe",
        "@libraries//:absl",
        "@libraries//:indicators",
    ],
)
