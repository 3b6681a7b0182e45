load("//tools:rules.bzl", "nnc_library", "nnc_test")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools/cli:__pkg__",
    "//viz/bench:__pkg__",
])

nnc_library(
    name = "subprocess",
    srcs = ["subprocess.cc"],
    hdrs = ["subprocess.h"],
    visibility = ["//viz/bench:__pkg__"],
    deps = ["@libraries//:absl"],
)

nnc_library(
    name = "bench",
    srcs = [
        "comparison.cc",
        "contenders.cc",
        "measurement.cc",
        "profile.cc",
        "trial.cc",
    ],
    hdrs = [
        "comparison.h",
        "contenders.h",
        "measurement.h",
        "profile.h",
        "trial.h",
    ],
    data = glob(["*.py"]) + ["//tools:environment"],
    deps = [
        ":subprocess",
        "//models/io:json",
        "//nnc/core",
        "//nnc/runtime",
        "@libraries//:absl",
        "@libraries//:json",
    ],
)

nnc_test(
    name = "bench_test",
    deps = [":bench"],
)

nnc_library(
    name = "workloads",
    srcs = ["workloads.cc"],
    hdrs = ["workloads.h"],
    deps = [
        ":bench",
        "//models/optim",
        "//models/zoo",
        "//nnc/core",
        "//nnc/dynamic",
        "//nnc/ops",
        "//viz/guard",
        "@libraries//:absl",
    ],
)

nnc_library(
    name = "trials",
    srcs = [
        "deployment_trials.cc",
        "loading_trials.cc",
        "replica_trials.cc",
    ],
    hdrs = ["trials.h"],
    deps = [
        ":bench",
        ":workloads",
        "//models/data",
        "//models/deploy",
        "//models/io",
        "//models/train",
        "//models/zoo",
        "//nnc/core",
        "//nnc/ops",
        "@libraries//:absl",
        "@libraries//:jpeg",
        "@libraries//:png",
    ],
)
