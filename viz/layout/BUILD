load("//tools:rules.bzl", "nnc_library", "nnc_test")

package(default_visibility = [
    "//tests:__subpackages__",
    "//viz:__subpackages__",
])

nnc_library(
    name = "layout",
    srcs = [
        "drawing.cc",
        "graphviz.cc",
        "hierarchy.cc",
        "layers.cc",
        "orderer.cc",
        "scene.cc",
        "spacing.cc",
        "spacing.h",
    ],
    hdrs = [
        "drawing.h",
        "geometry.h",
        "graphviz.h",
        "hierarchy.h",
        "layers.h",
        "orderer.h",
        "scene.h",
    ],
    implementation_deps = [
        "//viz/record:descriptor",
        "@libraries//:absl",
    ],
    deps = [
        "//viz/analysis:index",
        "//viz/record",
    ],
)

nnc_library(
    name = "examples",
    testonly = True,
    srcs = ["examples.cc"],
    hdrs = ["examples.h"],
    deps = ["//viz/record"],
)

nnc_test(
    name = "layout_test",
    data = ["@libraries//:bin/dot"],
    deps = [
        ":examples",
        ":layout",
        "//tests/support:fuzz",
        "//viz/bench:large_program",
    ],
)
