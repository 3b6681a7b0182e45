load("//tools:rules.bzl", "nnc_library")
load(":rules.bzl", "cuda_plugin", "if_toolkit", "with_toolkit")

exports_files(["exports.lds"])

nnc_library(
    name = "interface",
    hdrs = ["plugin.h"],
    visibility = [":__subpackages__"],
    deps = ["//nnc/runtime"],
)

# Loads the back end on demand. Not named "cuda": compute-sanitizer takes any file whose name ends in libcuda.so for the
# driver, and crashes.
nnc_library(
    name = "loader",
    srcs = [
        "devices.cc",
        "plugin.cc",
    ],
    hdrs = [
        "devices.h",
        "plugin.h",
    ],
    # The shared object has its own copy of nnc/core, and its errors must name the caller's line and reach the NaN guard.
    linkopts = [
        "-Wl,--export-dynamic-symbol=_ZN3nnc8internal18current_provenanceE",
        "-Wl,--export-dynamic-symbol=_ZN3nnc7runtime15fault_explainerE",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/runtime",
    ],
)

# A program that is to run on a GPU lists this in its `data`.
filegroup(
    name = "backend",
    srcs = with_toolkit([":libnnc_cuda.so"]),
    visibility = ["//visibility:public"],
)

if_toolkit(
    cuda_plugin,
    name = "libnnc_cuda.so",
    deps = ["//nnc/cuda/driver"],
)
