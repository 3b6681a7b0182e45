load("//tools:rules.bzl", "nnc_test")

nnc_test(
    name = "report_test",
    deps = [
        "//:nnc",
        "//models/io:file",
        "//viz/analysis:open",
        "//viz/cli:report",
    ],
)

sh_test(
    name = "view_commands_test",
    srcs = ["view_commands_test.sh"],
    args = [
        "$(rootpath //tools:nnc)",
        "$(rootpath //viz:nnc-view)",
        "$(rootpath //viz/examples:demo)",
        "$(rootpath @libraries//:bin/dot)",
    ],
    data = [
        "//tools:nnc",
        "//viz:nnc-view",
        "//viz/examples:demo",
        "@libraries//:bin/dot",
    ],
)
