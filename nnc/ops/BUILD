load("//tools:rules.bzl", "nnc_library", "nnc_test")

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

nnc_test(
    name = "ops_test",
    deps = [
        ":ops",
        "//nnc/command",
        "//nnc/symbolic",
        "//tests/support",
    ],
)

nnc_test(
    name = "random_test",
    deps = [
        ":ops",
        "//tests/support",
    ],
)
