workspace(name = "nnc")

load("//third_party:libraries.bzl", "nnc_dependencies")

nnc_dependencies()
