"""The C++ rules, with nnc's warnings and its order of layers."""

_WARNINGS = ["-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers", "-Wno-sign-compare"]
_UNOPTIMIZED = ["-O0", "-U_FORTIFY_SOURCE"]

# A library may depend on its own layer and on earlier ones. Visibility cannot say so, because users link each layer.
_LAYERS = [
    "nnc/core",
    "nnc/kernel",
    "nnc/command",
    "nnc/runtime",
    "nnc/cpu",
    "nnc/cuda",
    "nnc/symbolic",
    "nnc/compiler",
    "nnc/dynamic",
    "nnc/ops",
    "nnc/distributed",
    "models",
    "viz/record",
    "viz/dot",
    "viz/guard",
    "viz/probe",
    "viz/analysis",
    "viz/layout",
    "viz/viewer",
]

def _layer_of(package):
    matches = [i for i, layer in enumerate(_LAYERS) if (package + "/").startswith(layer + "/")]
    return matches[0] if matches else len(_LAYERS)

def _check_layers(name, deps):
    for dep in deps:
        if dep.startswith("//") and _layer_of(dep[2:].partition(":")[0]) > _layer_of(native.package_name()):
            fail("%s may not depend on %s, which is in a higher layer" % (name, dep))

# Only those of tests go unoptimised: the linker may pick any library's copy of a template for the whole program.
def nnc_library(name, copts = [], testonly = False, **kwargs):
    _check_layers(name, [] if testonly else kwargs.get("deps", []) + kwargs.get("implementation_deps", []))
    copts = _WARNINGS + (_UNOPTIMIZED if testonly else []) + copts
    native.cc_library(name = name, copts = copts, testonly = testonly, **kwargs)

def nnc_binary(name, copts = [], **kwargs):
    native.cc_binary(name = name, copts = _WARNINGS + copts, **kwargs)

def nnc_test(name, srcs = None, copts = [], deps = [], size = "medium", **kwargs):
    """A GoogleTest program, by default from NAME.cc. It is not optimised."""
    native.cc_test(
        name = name,
        srcs = [name + ".cc"] if srcs == None else srcs,
        copts = _WARNINGS + _UNOPTIMIZED + copts,
        deps = deps + ["@libraries//:gtest"],
        size = size,
        **kwargs
    )
