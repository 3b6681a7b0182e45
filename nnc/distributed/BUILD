load("//nnc/cuda:rules.bzl", "emulated_test")
load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "distributed",
    srcs = glob(
        [
            "*.cc",
            "internal/*",
        ],
        exclude = ["*_test.cc"],
    ),
    hdrs = [
        "communicator.h",
        "stream.h",
    ],
    implementation_deps = [
        "//nnc/compiler",
        "//nnc/cuda:loader",
        "//nnc/distributed/mpi:interface",
        "//nnc/dynamic:internal_headers",
        "//nnc/runtime",
        "@libraries//:absl",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/core",
        "//nnc/dynamic",
    ],
)

nnc_test(
    name = "distributed_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":distributed",
        "//nnc/cuda:loader",
        "//nnc/dynamic:inspection",
        "//nnc/ops",
        "//tests/support",
        "//viz/dot",
    ],
)

emulated_test(
    name = "emulated_test",
    filter = "*Step*/cuda0_compiled:*Abort*/cuda0_eager:*Disagree*/cuda0_eager:*Waiting*/cuda0_compiled",
    settings = {"GPUS": 2},
    test = ":distributed_test",
)

sh_test(
    name = "mpirun_test",
    srcs = ["mpirun_test.sh"],
    args = ["$(rootpath :distributed_test)"],
    data = [
        ":distributed_test",
        "//nnc/distributed/mpi:local_mpirun",
    ],
    tags = ["block-network"],
)
