load("//nnc/cuda:rules.bzl", "emulated_test")
load("//tools:rules.bzl", "nnc_test")

exports_files(["p01.json"])

nnc_test(
    name = "merge_test",
    data = [
        "p01.json",
        "//tools:nnc",
    ],
    deps = [
        "//:nnc",
        "//models/io:file",
        "//tests/support",
        "//tools/bench",
    ],
)

emulated_test(
    name = "merge_cuda_emulated_test",
    test = ":merge_test",
)
