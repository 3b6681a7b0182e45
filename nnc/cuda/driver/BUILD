load("//nnc/cuda:rules.bzl", "if_toolkit")
load("//tools:rules.bzl", "nnc_library", "nnc_test")

package(default_visibility = ["//nnc/cuda:__subpackages__"])

_NVRTC = [
    "libraries",
    "nvrtc",
]

if_toolkit(
    nnc_library,
    name = "nvrtc",
    srcs = glob([name + ".cc" for name in _NVRTC]),
    hdrs = glob([name + ".h" for name in _NVRTC]),
    deps = [
        "//nnc/cuda/planning",
        "@cuda//:headers",
    ],
)

if_toolkit(
    nnc_library,
    name = "driver",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = [name + ".*" for name in _NVRTC] + ["*_test.cc"],
    ),
    # Older versions of cuDNN 9 need the handle that newer ones call deprecated.
    copts = ["-Wno-deprecated-declarations"],
    deps = [
        ":nvrtc",
        "//nnc/cuda:interface",
    ],
    alwayslink = True,
)

if_toolkit(
    nnc_test,
    name = "libraries_test",
    deps = [":nvrtc"],
)
