load("//nnc/cuda:rules.bzl", "emulated_test", "if_toolkit")
load("//tools:rules.bzl", "nnc_binary", "nnc_library", "nnc_test")

nnc_library(
    name = "op_table",
    testonly = True,
    srcs = [
        "op_case.cc",
        "op_table.cc",
    ],
    hdrs = ["op_case.h"],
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

emulated_test(
    name = "op_table_cuda_emulated_test",
    test = ":op_table_test",
)

if_toolkit(
    emulated_test,
    name = "op_table_nvrtc_test",
    settings = {"NVRTC": 1},
    test = ":op_table_test",
)
