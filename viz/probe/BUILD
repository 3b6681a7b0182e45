load("//nnc/cuda:rules.bzl", "emulated_test")
load("//tools:rules.bzl", "nnc_library", "nnc_test")

PARTS = [
    "backlog",
    "inspection",
    "orders",
    "program",
    "reader",
    "sampler",
    "schedule",
    "server",
]

PRIVATE_HEADERS = [part + ".h" for part in PARTS] + ["warning.h"]

PRIVATE_DEPS = [
    "//nnc/dynamic:observer",
    "//viz/guard:evaluate",
    "//viz/guard:statistics",
    "//viz/record:recording",
    "//viz/record:socket",
]

nnc_library(
    name = "probe",
    srcs = ["probe.cc"] + [part + ".cc" for part in PARTS] + PRIVATE_HEADERS,
    hdrs = ["probe.h"],
    implementation_deps = PRIVATE_DEPS + [
        "//nnc/dynamic:low_level",
        "//nnc/ops",
        "//viz/record:describe",
        "@libraries//:absl",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/core",
        "//viz/guard",
    ],
)

# Makes a program heed NNC_PROBE.
nnc_library(
    name = "environment",
    srcs = ["environment.cc"],
    visibility = ["//visibility:public"],
    deps = [":probe"],
    alwayslink = True,
)

nnc_library(
    name = "internal_headers",
    textual_hdrs = PRIVATE_HEADERS,
    visibility = ["//viz/bench:__pkg__"],
    deps = PRIVATE_DEPS + [":probe"],
)

nnc_library(
    name = "test_viewer",
    testonly = True,
    hdrs = ["test_viewer.h"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//viz/record:socket"],
)

nnc_test(
    name = "probe_test",
    srcs = [
        "parts_test.cc",
        "probe_test.cc",
    ],
    deps = [
        ":internal_headers",
        ":test_viewer",
        "//models/layers",
        "//models/optim",
        "//models/train",
        "//nnc/ops",
        "//tests/support",
    ],
)

emulated_test(
    name = "emulated_test",
    test = ":probe_test",
)
