"""The C++ rules with nnc's warnings."""

_WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers", "-Wno-sign-compare"]

def nnc_library(name, copts = [], **kwargs):
    native.cc_library(name = name, copts = _WARNINGS + copts, **kwargs)

def nnc_binary(name, copts = [], **kwargs):
    native.cc_binary(name = name, copts = _WARNINGS + copts, **kwargs)

def nnc_test(name, srcs = None, copts = [], deps = [], size = "medium", **kwargs):
    """A GoogleTest program, by default from NAME.cc. Unoptimised, because tests take longer to compile than to run."""
    native.cc_test(
        name = name,
        srcs = [name + ".cc"] if srcs == None else srcs,
        copts = _WARNINGS + ["-O0", "-U_FORTIFY_SOURCE"] + copts,
        deps = deps + ["@libraries//:gtest"],
        size = size,
        **kwargs
    )
