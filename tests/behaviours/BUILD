load("//tools:rules.bzl", "nnc_test")

nnc_test(
    name = "graph_test",
    srcs = [
        "gradients_test.cc",
        "history_test.cc",
        "symbolic_test.cc",
        "variables.h",
        "views_test.cc",
    ],
    deps = [
        "//nnc/dynamic",
        "//nnc/ops",
        "//tests/support",
        "//viz/dot",
    ],
)
