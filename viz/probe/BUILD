load("//tools:rules.bzl", "nnc_library")

PARTS = [
    "backlog",
    "inspection",
    "orders",
    "probe",
    "program",
    "reader",
    "sampler",
    "schedule",
    "server",
]

nnc_library(
    name = "probe",
    srcs = [part + ".cc" for part in PARTS] + [part + ".h" for part in PARTS if part != "probe"] + ["warning.h"],
    hdrs = ["probe.h"],
    implementation_deps = [
        "//nnc/dynamic:low_level",
        "//nnc/dynamic:observer",
        "//nnc/ops",
        "//viz/guard:evaluate",
        "//viz/guard:statistics",
        "//viz/record:describe",
        "//viz/record:recording",
        "//viz/record:socket",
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
