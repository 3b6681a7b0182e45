load("//tools:rules.bzl", "nnc_binary", "nnc_library")

nnc_library(
    name = "interface",
    hdrs = ["plugin.h"],
    visibility = ["//nnc/distributed:__pkg__"],
)

nnc_binary(
    name = "libnnc_mpi.so",
    srcs = ["plugin.cc"],
    linkopts = ["-Wl,--no-undefined"],
    linkshared = True,
    deps = [
        ":interface",
        "@libraries//:mpi",
    ],
)

# A program that is to run under mpirun or srun lists this in its `data`.
filegroup(
    name = "backend",
    srcs = [":libnnc_mpi.so"],
    visibility = ["//visibility:public"],
)

# A test lists this in its `data`, and runs nnc/distributed/mpi/local_mpirun -n RANKS PROGRAM.
sh_binary(
    name = "local_mpirun",
    testonly = True,
    srcs = ["local_mpirun.sh"],
    data = [
        ":backend",
        "@libraries//:bin/mpirun",
    ],
    visibility = ["//visibility:public"],
)
