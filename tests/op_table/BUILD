load("//tools:rules.bzl", "nnc_binary", "nnc_library", "nnc_test")

nnc_library(
    name = "op_table",
    testonly = True,
    srcs = [
        "op_case.cc",
        "op_table.cc",
    ],
    hdrs = ["op_case.h"],
    copts = [
        "-O0",
        "-U_FORTIFY_SOURCE",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/dynamic",
        "//nnc/ops",
    ],
)

nnc_binary(
    name = "export_cases",
    testonly = True,
    srcs = ["export_cases.cc"],
    linkstatic = False,
    deps = [":op_table"],
)

nnc_test(
    name = "op_table_test",
    data = ["goldens.txt"],
    deps = [
        ":op_table",
        "//nnc/ops",
        "//nnc/symbolic",
        "//tests/support",
        "@libraries//:absl",
    ],
)
