load("//tools:rules.bzl", "nnc_library", "nnc_test")

package(default_visibility = [
    "//tests:__subpackages__",
    "//viz:__subpackages__",
])

nnc_library(
    name = "ui",
    srcs = [
        "charts.cc",
        "commands.cc",
        "drawn_text.cc",
        "icons.cc",
        "table.cc",
        "text.cc",
        "theme.cc",
        "widgets.cc",
    ],
    hdrs = [
        "commands.h",
        "drawn_text.h",
        "icons.h",
        "panel.h",
        "text.h",
        "theme.h",
        "widgets.h",
    ],
    additional_compiler_inputs = [
        "@libraries//:fonts/DejaVuSans.ttf",
        "@libraries//:fonts/SourceCodePro-Regular.ttf",
        "@libraries//:fonts/Ubuntu-M.ttf",
        "@libraries//:fonts/Ubuntu-R.ttf",
    ],
    implementation_deps = [
        "//models/io:embed",
        "//nnc/core",
        "//viz/record:labels",
        "@libraries//:absl",
    ],
    deps = ["@libraries//:imgui"],
)

nnc_library(
    name = "state",
    srcs = ["state.cc"],
    hdrs = ["state.h"],
    deps = [
        ":ui",
        "//nnc/core",
        "//viz/analysis",
        "//viz/analysis:index",
        "//viz/record",
        "//viz/record:socket",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "shell",
    srcs = [
        "picker.cc",
        "picker.h",
        "picker_sources.cc",
        "picker_sources.h",
        "preferences.cc",
        "run_bar.cc",
        "run_bar.h",
        "sheets.cc",
        "sheets.h",
        "shell.cc",
        "workspace.cc",
        "workspace.h",
    ],
    hdrs = [
        "preferences.h",
        "shell.h",
    ],
    implementation_deps = [
        "//models/io:file",
        "//models/io:json",
        "//viz/record:labels",
    ],
    deps = [
        ":state",
        ":ui",
    ],
)

nnc_library(
    name = "editor",
    srcs = ["editor.cc"],
    hdrs = ["editor.h"],
    implementation_deps = [
        "//nnc/core",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "window",
    srcs = ["window.cc"],
    hdrs = ["window.h"],
    implementation_deps = [
        "//viz/record:labels",
        "@libraries//:glfw",
    ],
    deps = [":shell"],
)

nnc_library(
    name = "harness",
    testonly = True,
    srcs = ["harness.cc"],
    hdrs = ["harness.h"],
    deps = [
        ":shell",
        "@libraries//:gtest",
    ],
)

nnc_library(
    name = "all_panels",
    hdrs = ["all_panels.h"],
    deps = [
        "//viz/viewer/graph",
        "//viz/viewer/panels",
    ],
)

nnc_library(
    name = "viewer",
    srcs = ["viewer.cc"],
    hdrs = ["viewer.h"],
    implementation_deps = [
        ":all_panels",
        ":editor",
        ":window",
        "//models/io:file",
        "//viz/analysis:open",
        "@libraries//:png",
    ],
)

nnc_test(
    name = "shell_test",
    deps = [
        ":editor",
        ":harness",
        ":shell",
        "//tests/support:fuzz",
        "//viz/record:socket",
    ],
)
