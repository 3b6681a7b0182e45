load("//tools:rules.bzl", "nnc_test")

nnc_test(
    name = "models_test",
    srcs = [
        "behaviours_test.cc",
        "parity_test.cc",
        "training_test.cc",
    ],
    data = ["goldens.safetensors"],
    deps = [
        "//:nnc",
        "//tests/support",
    ],
)

nnc_test(
    name = "allocation_test",
    deps = ["//:nnc"],
)

sh_test(
    name = "train_command_test",
    srcs = ["train_command_test.sh"],
    args = [
        "$(rootpath //tools:nnc)",
        "models/data/fashion_mnist",
    ],
    data = [
        "commands.sh",
        "//models/data:sample",
        "//tools:nnc",
    ],
)

sh_test(
    name = "resume_command_test",
    srcs = ["resume_command_test.sh"],
    args = ["$(rootpath //tools:nnc)"],
    data = [
        "commands.sh",
        "//tools:nnc",
    ],
)

sh_test(
    name = "mpi_command_test",
    srcs = ["mpi_command_test.sh"],
    args = [
        "$(rootpath //tools:nnc)",
        "$(rootpath //nnc/distributed/mpi:local_mpirun)",
    ],
    data = [
        "commands.sh",
        "//nnc/distributed/mpi:local_mpirun",
        "//tools:nnc",
    ],
    tags = ["block-network"],
)

nnc_test(
    name = "watch_command_test",
    data = [
        "//examples:quickstart",
        "//tools:nnc",
    ],
    deps = [
        "//viz/probe:test_viewer",
        "//viz/record:recording",
    ],
)
