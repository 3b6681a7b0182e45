load("//nnc/cuda:rules.bzl", "cuda_plugin", "with_toolkit")

exports_files(["run.sh"])

cuda_plugin(
    name = "libemulator.so",
    testonly = True,
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    local_defines = with_toolkit(["NNC_HAS_CUDA_TOOLKIT"]),
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/cuda:interface",
        "//nnc/cuda/planning",
    ] + with_toolkit(["//nnc/cuda/driver:nvrtc"]),
)
