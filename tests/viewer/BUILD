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

nnc_test(
    name = "window_test",
    size = "large",
    data = [
        "//viz:nnc-view",
        "//viz/examples:demo",
    ],
    deps = [
        "//models/io:file",
        "//viz/bench:large_program",
        "//viz/viewer:all_panels",
        "//viz/viewer:harness",
    ],
)
