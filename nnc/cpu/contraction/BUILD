load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "contraction",
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//nnc/cpu:__subpackages__"],
    deps = [
        "//nnc/command",
        "//nnc/core",
        "//nnc/cpu/micro",
        "@libraries//:absl",
        "@libraries//:onednn",
    ],
)

nnc_library(
    name = "cases",
    testonly = True,
    srcs = ["contraction_test.cc"],
    deps = [
        ":contraction",
        "//nnc/command",
        "//nnc/cpu/micro",
        "//nnc/kernel",
        "@libraries//:gtest",
    ],
    alwayslink = True,
)

[cc_test(
    name = name,
    env = env,
    deps = [":cases"],
) for name, env in [
    ("contraction_test", {}),
    (
        "contraction_avx2_test",
        {"NNC_CPU_ISA": "avx2"},
    ),
]]
