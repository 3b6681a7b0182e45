load("//tools:rules.bzl", "nnc_library", "nnc_test")

PUBLIC_HEADERS = [
    "dot.h",
    "options.h",
]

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
    hdrs = [
        "options.h",
        "program_dot.h",
    ],
    visibility = ["//visibility:public"],
    deps = ["//viz/record"],
)

nnc_library(
    name = "dot",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = PUBLIC_HEADERS + [
            "*_test.cc",
            "example_graphs.*",
            "program_dot.h",
            "quote.*",
        ],
    ),
    hdrs = PUBLIC_HEADERS,
    implementation_deps = [
        ":quote",
        "//nnc/compiler",
        "//nnc/dynamic:inspection",
        "@libraries//:absl",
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
