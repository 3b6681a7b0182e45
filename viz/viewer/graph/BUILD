load("//tools:rules.bzl", "nnc_library", "nnc_test")

package(default_visibility = [
    "//tests:__subpackages__",
    "//viz:__subpackages__",
])

nnc_library(
    name = "graph",
    srcs = [
        "face.cc",
        "graph_panel.cc",
        "legend.cc",
        "marks.cc",
        "model.cc",
        "outline_panel.cc",
        "outline_panel.h",
        "painter.cc",
        "picture.cc",
        "walk.cc",
    ],
    hdrs = [
        "face.h",
        "graph.h",
        "graph_panel.h",
        "marks.h",
        "model.h",
        "painter.h",
        "picture.h",
        "walk.h",
    ],
    implementation_deps = [
        "//viz/analysis",
        "@libraries//:absl",
    ],
    deps = [
        "//viz/layout",
        "//viz/record:labels",
        "//viz/viewer:state",
        "//viz/viewer:ui",
    ],
)

nnc_test(
    name = "graph_test",
    deps = [
        ":graph",
        "//viz/bench:large_program",
        "//viz/layout:examples",
        "//viz/viewer:harness",
    ],
)
