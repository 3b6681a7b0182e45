load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "jit",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [
            "*_test.cc",
            "jit.h",
        ],
    ),
    hdrs = ["jit.h"],
    visibility = ["//nnc/cpu:__subpackages__"],
    deps = [
        "//nnc/core",
        "//nnc/kernel",
        "@libraries//:absl",
        "@libraries//:llvm",
    ],
)

nnc_library(
    name = "tests",
    testonly = True,
    srcs = glob(["*_test.cc"]),
    copts = ["-O1"],
    deps = [
        ":jit",
        "@libraries//:gtest",
    ],
    alwayslink = True,
)

[
    nnc_test(
        name = name,
        srcs = ["jit.h"],
        env = {"NNC_CPU_ISA": isa},
        deps = [":tests"],
    )
    for name, isa in [
        ("jit_test", ""),
        ("jit_avx2_test", "avx2"),
    ]
]
