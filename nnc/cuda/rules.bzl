"""Rules for what needs a CUDA toolkit's headers."""

load("@cuda//:toolkit.bzl", "HAS_TOOLKIT")
load("//tools:rules.bzl", "nnc_binary")

def with_toolkit(items):
    return items if HAS_TOOLKIT else []

def if_toolkit(rule, **kwargs):
    if HAS_TOOLKIT:
        rule(**kwargs)

def cuda_plugin(name, deps, **kwargs):
    """A shared object that LoadPlugin can load."""
    exports = "//nnc/cuda:exports.lds"
    nnc_binary(
        name = name,
        linkopts = ["-Wl,--version-script=$(location %s)" % exports, "-Wl,--no-undefined"],
        linkshared = True,
        deps = deps + [exports],
        **kwargs
    )

def emulated_test(name, test, settings = {}, filter = "*cuda*", **kwargs):
    """Runs a test program's CUDA cases on the emulator. emulator/backend.cc lists the settings."""
    emulator = "//nnc/cuda/emulator:libemulator.so"
    native.sh_test(
        name = name,
        srcs = ["//nnc/cuda/emulator:run.sh"],
        args = ["$(rootpath %s)" % target for target in [emulator, test]] + ["--gtest_filter=" + filter],
        data = [emulator, test],
        env = {"NNC_EMULATOR_" + key: str(value) for key, value in settings.items()},
        size = "large",
        **kwargs
    )
