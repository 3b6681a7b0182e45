load("//tools:rules.bzl", "nnc_library")

nnc_library(
    name = "micro",
    srcs = [
        "avx2.cc",
        "avx512.cc",
        "microkernels.cc",
        "vector_code.h",
    ],
    hdrs = ["microkernels.h"],
    copts = [
        "-ffp-contract=fast",
        # The product's inner loop needs every register.
        "-fomit-frame-pointer",
    ],
    visibility = ["//nnc/cpu:__subpackages__"],
)
