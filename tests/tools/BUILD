sh_test(
    name = "commands_test",
    srcs = ["commands_test.sh"],
    args = [
        "$(rootpath //tools:nnc)",
        "$(rootpath @libraries//:bin/dot)",
    ],
    data = [
        "//tools:nnc",
        "@libraries//:bin/dot",
    ],
)
