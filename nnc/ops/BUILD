load("//tools:rules.bzl", "nnc_library")

PRIVATE_HEADERS = [
    "definition.h",
    "window.h",
]

nnc_library(
    name = "ops",
    srcs = glob(
        ["*.cc"] + PRIVATE_HEADERS,
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = PRIVATE_HEADERS,
    ),
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/command",
        "//nnc/core",
        "//nnc/dynamic",
        "@libraries//:absl",
    ],
    alwayslink = True,  # Ops register themselves.
)
