load("//tools:rules.bzl", "nnc_library", "nnc_test")

INSPECTION_HEADERS = [
    "backends.h",
    "tape_graph.h",
]

LOW_LEVEL_HEADERS = [
    "recording.h",
    "uninitialized.h",
    "variable_id.h",
    "write_watch.h",
]

nnc_library(
    name = "dynamic",
    srcs = glob(
        [
            "*.cc",
            "internal/*.cc",
        ],
        exclude = [
            "*_test.cc",
            "low_level.cc",
        ],
    ),
    hdrs = glob(
        ["*.h"],
        exclude = INSPECTION_HEADERS + LOW_LEVEL_HEADERS + ["observer.h"],
    ),
    implementation_deps = [
        ":internal_headers",
        "//nnc/compiler",
        "//nnc/cpu",
        "//nnc/cuda:loader",
        "//nnc/runtime",
        "//nnc/symbolic",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//nnc/command",
        "//nnc/core",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "internal_headers",
    textual_hdrs = glob(["internal/*.h"]) + INSPECTION_HEADERS + ["observer.h"],
    visibility = ["//nnc/distributed:__pkg__"],
)

# For code that looks at graphs, plans or back ends.
nnc_library(
    name = "inspection",
    hdrs = INSPECTION_HEADERS,
    visibility = ["//visibility:public"],
    deps = [
        ":dynamic",
        "//nnc/runtime",
        "//nnc/symbolic",
    ],
)

# For tools that watch each step.
nnc_library(
    name = "observer",
    hdrs = ["observer.h"],
    visibility = ["//visibility:public"],
    deps = [":inspection"],
)

# For code that fills tensors or runs plans itself.
nnc_library(
    name = "low_level",
    srcs = ["low_level.cc"],
    hdrs = LOW_LEVEL_HEADERS,
    implementation_deps = [":internal_headers"],
    visibility = [
        "//models:__subpackages__",
        "//viz:__subpackages__",
    ],
    deps = [":inspection"],
)

nnc_test(
    name = "dynamic_test",
    srcs = glob(["*_test.cc"]),
    # One test runs out of memory on purpose.
    env = {"ASAN_OPTIONS": "allocator_may_return_null=1"},
    deps = [
        ":observer",
        "//nnc/ops",
        "//tests/support",
    ],
)
