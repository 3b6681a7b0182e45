load("//tools:rules.bzl", "nnc_binary")

exports_files(["quickstart.cc"])

nnc_binary(
    name = "quickstart",
    srcs = ["quickstart.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//:nnc"],
)

sh_test(
    name = "quickstart_test",
    srcs = ["quickstart_test.sh"],
    args = ["$(rootpath :quickstart)"],
    data = [
        "quickstart.cc",
        ":quickstart",
        "//:README.md",
    ],
)
