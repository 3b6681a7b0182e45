load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "report",
    srcs = [
        "report.cc",
        "table.h",
    ],
    hdrs = ["report.h"],
    copts = ["-O1"],
    implementation_deps = [
        "//tools/cli:printing",
        "//viz/record:labels",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//models/io:json",
        "//viz/analysis",
        "//viz/bench",
    ],
)

nnc_library(
    name = "cli",
    srcs = [
        "capture.cc",
        "capture.h",
        "commands.h",
        "headless.cc",
        "main.cc",
        "window.cc",
    ],
    copts = ["-O1"],
    linkstatic = True,
    visibility = ["//viz:__pkg__"],
    deps = [
        ":report",
        "//tools/cli:printing",
        "//tools/cli:program",
        "//viz/analysis",
        "//viz/analysis:open",
        "//viz/bench:parts",
        "//viz/dot:program_dot",
        "//viz/guard",
        "//viz/record:labels",
        "//viz/record:recording",
        "//viz/record:socket",
        "//viz/viewer",
        "@libraries//:absl",
    ],
)
