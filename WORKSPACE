workspace(name = "nnc")

load("//third_party:libraries.bzl", "nnc_dependencies")

nnc_dependencies()

load("//third_party:cuda.bzl", "cuda_toolkit")

cuda_toolkit(name = "cuda")
