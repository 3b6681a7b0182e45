load("//tools:rules.bzl", "nnc_test")

# Tests run side by side, and a thread that spins for a partner who has no core wastes a whole time slice.
SHARED_CORES = {"OMP_WAIT_POLICY": "passive"}

nnc_test(
    name = "models_test",
    srcs = [
        "behaviours_test.cc",
        "parity_test.cc",
        "training_test.cc",
    ],
    data = ["goldens.safetensors"],
    env = SHARED_CORES,
    deps = [
        "//:nnc",
        "//tests/support",
    ],
)

nnc_test(
    name = "allocation_test",
    env = SHARED_CORES,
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
        "//models/data:sample",
        "//tools:nnc",
    ],
    env = SHARED_CORES,
)
