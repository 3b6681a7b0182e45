load("//nnc/cuda:rules.bzl", "emulated_test", "if_toolkit")
load("//tools:rules.bzl", "nnc_test")

nnc_test(
    name = "cuda_test",
    deps = [
        "//:nnc",
        "//tests/support",
    ],
)

emulated_test(
    name = "emulated_test",
    filter = "*cuda*-*Zoo*",
    test = ":cuda_test",
)

emulated_test(
    name = "emulated_large_gpu_test",
    filter = "*cuda*compiled-*Zoo*",
    settings = {"MULTIPROCESSORS": 132},
    test = ":cuda_test",
)

if_toolkit(
    emulated_test,
    name = "zoo_nvrtc_test",
    filter = "*Zoo*",
    settings = {
        "DRY": 1,
        "MULTIPROCESSORS": 132,
        "NVRTC": 1,
    },
    test = ":cuda_test",
)
