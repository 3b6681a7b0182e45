load("//tools:rules.bzl", "nnc_library", "nnc_test")

nnc_library(
    name = "layers",
    srcs = [
        "containers.cc",
        "init.cc",
        "layers.cc",
        "module.cc",
        "module_impl.h",
        "module_state.cc",
        "parameter.cc",
        "selector.cc",
    ],
    hdrs = [
        "containers.h",
        "init.h",
        "layers.h",
        "module.h",
        "module_body.h",
        "parameter.h",
        "selector.h",
    ],
    implementation_deps = ["//nnc/dynamic:low_level"],
    visibility = ["//visibility:public"],
    deps = [
        "//models/io:tensor_map",
        "//nnc/core",
        "//nnc/dynamic",
        "//nnc/ops",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "tools",
    srcs = [
        "manual_layer.cc",
        "parameter_tools.cc",
        "summary.cc",
    ],
    hdrs = [
        "manual_layer.h",
        "parameter_tools.h",
        "summary.h",
    ],
    implementation_deps = [
        "//nnc/dynamic:low_level",
        "//nnc/symbolic",
    ],
    visibility = ["//visibility:public"],
    deps = [
        ":layers",
        "//models/io:tensor_map",
        "//nnc/core",
        "//nnc/dynamic",
        "@libraries//:absl",
    ],
)

nnc_test(
    name = "layers_test",
    srcs = glob(["*_test.cc"]),
    deps = [
        ":layers",
        ":tools",
        "//nnc/ops",
        "//nnc/symbolic",
        "//tests/support",
    ],
)
