load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "quote",
    srcs = ["quote.cc"],
    hdrs = ["quote.h"],
    implementation_deps = [
        "//viz/record:labels",
        "@libraries//:absl",
    ],
    visibility = ["//viz:__subpackages__"],
)

nnc_library(
    name = "program_dot",
    srcs = [
        "arrangement.cc",
        "arrangement.h",
        "diagram.h",
        "graph_diagram.cc",
        "narrow.cc",
        "plan_diagram.cc",
        "print.cc",
        "program_dot.cc",
        "sketch.cc",
        "sketch.h",
    ],
    hdrs = [
        "options.h",
        "program_dot.h",
    ],
    implementation_deps = [
        ":quote",
        "//viz/record:labels",
        "@libraries//:absl",
    ],
    visibility = ["//visibility:public"],
    deps = ["//viz/record"],
)

nnc_library(
    name = "dot",
    srcs = ["dot.cc"],
    hdrs = [
        "dot.h",
        "options.h",
    ],
    implementation_deps = [
        ":program_dot",
        "//nnc/compiler",
        "//nnc/dynamic:inspection",
        "//viz/record:describe",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//models/layers",
        "//nnc/core",
        "//nnc/dynamic",
    ],
)

nnc_test(
    name = "dot_test",
    srcs = [
        "dot_test.cc",
        "example_graphs.cc",
        "example_graphs.h",
    ],
    data = glob(["testdata/*.dot"]) + ["@libraries//:bin/dot"],
    env = {"GRAPHVIZ_DOT": "$(rootpath @libraries//:bin/dot)"},
    deps = [
        ":dot",
        "//models/layers",
        "//models/optim",
        "//nnc/compiler",
        "//nnc/dynamic",
        "//nnc/ops",
        "//nnc/runtime",
        "//nnc/symbolic",
        "@libraries//:absl",
    ],
)
