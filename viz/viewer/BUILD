load("//tools:rules.bzl", "nnc_library")

package(default_visibility = ["//viz:__subpackages__"])

nnc_library(
    name = "ui",
    hdrs = [
        "commands.h",
        "drawn_text.h",
        "icons.h",
        "panel.h",
        "text.h",
        "theme.h",
        "widgets.h",
    ],
    deps = ["@libraries//:imgui"],
)

nnc_library(
    name = "state",
    hdrs = ["state.h"],
    deps = [
        ":ui",
        "//viz/analysis",
        "//viz/analysis:index",
        "//viz/record",
        "//viz/record:socket",
    ],
)

nnc_library(
    name = "shell",
    hdrs = [
        "preferences.h",
        "shell.h",
    ],
    deps = [
        ":state",
        ":ui",
    ],
)

nnc_library(
    name = "harness",
    testonly = True,
    hdrs = ["harness.h"],
    deps = [":shell"],
)

nnc_library(
    name = "viewer",
    hdrs = ["viewer.h"],
)
