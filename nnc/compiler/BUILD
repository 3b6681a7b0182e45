load("//tools:rules.bzl", "nnc_library", "nnc_test")

PUBLIC_HEADERS = [
    "collective_ops.h",
    "compiler.h",
]

DEPS = [
    "//nnc/command",
    "//nnc/core",
    "//nnc/kernel",
    "//nnc/runtime",
    "//nnc/symbolic",
]

# Apart from the library, so that a change to them rebuilds none of its users.
nnc_library(
    name = "pass_headers",
    hdrs = glob(["*.h"]),
    deps = DEPS,
)

nnc_library(
    name = "compiler",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = PUBLIC_HEADERS,
    implementation_deps = [":pass_headers"],
    visibility = ["//visibility:public"],
    deps = DEPS + ["@libraries//:absl"],
)

nnc_test(
    name = "compiler_test",
    deps = [
        ":compiler",
        ":pass_headers",
        "//nnc/dynamic:inspection",
        "//nnc/ops",
    ],
)

nnc_test(
    name = "tile_loops_test",
    deps = [
        ":compiler",
        "//nnc/cpu",
        "//nnc/dynamic",
        "//nnc/ops",
    ],
)
