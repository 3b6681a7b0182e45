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
        "//models/data:sample",
        "//tools:nnc",
    ],
)
