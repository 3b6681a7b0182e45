load("//tools:rules.bzl", "nnc_library")

package(default_visibility = ["//visibility:public"])

nnc_library(
    name = "index",
    hdrs = [
        "fate.h",
        "index.h",
        "memory.h",
    ],
    deps = ["//viz/record"],
)

nnc_library(
    name = "analysis",
    hdrs = [
        "diff.h",
        "learning.h",
        "problems.h",
        "run.h",
        "search.h",
        "source.h",
        "timing.h",
    ],
    deps = [
        ":index",
        "//viz/record",
    ],
)

nnc_library(
    name = "open",
    hdrs = ["open.h"],
    deps = [":analysis"],
)
