load("//tools:rules.bzl", "nnc_binary")

nnc_binary(
    name = "demo",
    srcs = ["demo.cc"],
    visibility = ["//visibility:public"],
    deps = ["//:nnc"],
)
