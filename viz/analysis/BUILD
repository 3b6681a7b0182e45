load("//tools:rules.bzl", "nnc_library", "nnc_test")

package(default_visibility = ["//visibility:public"])

# What one program tells.
nnc_library(
    name = "index",
    srcs = [
        "fate.cc",
        "groups.cc",
        "index.cc",
        "memory.cc",
    ],
    hdrs = [
        "fate.h",
        "groups.h",
        "index.h",
        "memory.h",
    ],
    implementation_deps = [
        "//nnc/runtime",
        "//viz/record:labels",
        "@libraries//:absl",
    ],
    deps = ["//viz/record"],
)

nnc_library(
    name = "run",
    srcs = [
        "feed.cc",
        "feed.h",
        "run.cc",
        "store.cc",
        "store.h",
    ],
    hdrs = ["run.h"],
    implementation_deps = [
        "//viz/record:recording",
        "//viz/record:socket",
        "@libraries//:absl",
    ],
    deps = [
        ":index",
        "//viz/record",
    ],
)

nnc_library(
    name = "analysis",
    srcs = [
        "diff.cc",
        "divergence.cc",
        "divergence.h",
        "learning.cc",
        "matching.cc",
        "matching.h",
        "problems.cc",
        "search.cc",
        "source.cc",
        "timing.cc",
    ],
    hdrs = [
        "diff.h",
        "learning.h",
        "problems.h",
        "search.h",
        "source.h",
        "timing.h",
    ],
    implementation_deps = [
        "//models/io:file",
        "//viz/record:labels",
        "@libraries//:absl",
    ],
    deps = [
        ":index",
        ":run",
        "//viz/record",
    ],
)

nnc_library(
    name = "open",
    srcs = ["open.cc"],
    hdrs = ["open.h"],
    implementation_deps = [
        "//models/deploy",
        "//nnc/compiler",
        "//nnc/dynamic:low_level",
        "//viz/guard:statistics",
        "//viz/record:describe",
        "//viz/record:recording",
        "@libraries//:absl",
    ],
    deps = [":analysis"],
)

nnc_test(
    name = "analysis_test",
    deps = [
        ":analysis",
        "//viz/bench:large_program",
        "//viz/record:recording",
        "//viz/record:socket",
    ],
)
