#include "nnc/cuda/driver/libraries.h"

#include <cublas_api.h>
#include <cuda.h>
#include <cudnn_version.h>
#include <dlfcn.h>
#include <glob.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "nnc/core/error.h"

namespace nnc::cuda {
namespace {

struct Library {
  std::string_view prefix;
  std::string_view purpose;
  int major_version;
  // Turns a status into text.
  const char* explainer;
};

// The driver's prefix starts others, so it stands last.
constexpr auto kLibraries = std::to_array<Library>({
    {"cublasLt", "matrix products", CUBLAS_VER_MAJOR, "cublasLtGetStatusString"},
    {"cudnn", "convolutions", CUDNN_MAJOR, "cudnnGetErrorString"},
    {"nvrtc", "compiling kernels", CUDA_VERSION / 1000, "nvrtcGetErrorString"},
    {"nccl", "collectives", 2, "ncclGetErrorString"},
    {"cu", "", 1, nullptr},
});

const Library& LibraryOf(std::string_view function) {
  return *std::ranges::find_if(kLibraries,
                               [&](const Library& library) { return function.starts_with(library.prefix); });
}

std::vector<std::string> Matches(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

// A toolkit's folders, and those of the `nvidia` packages in the Python environments on the PATH.
std::vector<std::string> FolderPatterns() {
  std::vector<std::string> patterns;
  if (const char* home = std::getenv("CUDA_HOME")) patterns.push_back(absl::StrCat(home, "/lib*"));
  const char* path = std::getenv("PATH");
  for (const std::string_view bin : absl::StrSplit(path == nullptr ? "" : path, ':', absl::SkipEmpty())) {
    if (bin.starts_with('/')) patterns.push_back(absl::StrCat(bin, "/../lib/python3*/*-packages/nvidia/*/lib"));
  }
  patterns.insert(patterns.end(), {"/usr/local/cuda/lib*", "/usr/local/nvidia/lib*"});
  return patterns;
}

void* Open(const Library& library) {
  const bool is_driver = library.explainer == nullptr;
  const std::string name = absl::StrCat("lib", is_driver ? "cuda" : library.prefix, ".so.", library.major_version);
  return OpenLibrary(name, library.purpose);
}

}  // namespace

void* OpenLibrary(const std::string& name, std::string_view purpose) {
  if (void* handle = dlopen(name.c_str(), RTLD_LAZY)) return handle;
  const std::string cause = dlerror();
  for (const std::string& folders : FolderPatterns()) {
    for (const std::filesystem::path file : Matches(absl::StrCat(folders, "/", name))) {
      // NVRTC opens this part of itself by name alone.
      if (name.starts_with("libnvrtc.")) {
        for (const std::string& part : Matches(file.parent_path() / "libnvrtc-builtins.so.*")) {
          dlopen(part.c_str(), RTLD_LAZY);
        }
      }
      if (void* handle = dlopen(file.c_str(), RTLD_LAZY)) return handle;
    }
  }
  if (purpose.empty()) Fail(absl::StrCat("no NVIDIA driver is installed: ", cause));
  Fail(absl::StrCat("the GPU needs ", name, " for ", purpose,
                    "; set CUDA_HOME or LD_LIBRARY_PATH, or activate a Python environment that has it: ", cause));
}

void* FindFunction(const char* name) {
  static std::mutex mutex;
  static std::array<void*, kLibraries.size()> handles;
  const Library& library = LibraryOf(name);
  const std::scoped_lock lock(mutex);
  void*& handle = handles[&library - kLibraries.data()];
  if (handle == nullptr) handle = Open(library);
  void* function = dlsym(handle, name);
  if (function == nullptr) Fail(absl::StrCat("one of NVIDIA's libraries is too old: ", dlerror()));
  return function;
}

void FailCall(const char* function, int status) {
  const char* text = nullptr;
  if (const char* explainer = LibraryOf(function).explainer) {
    text = reinterpret_cast<const char* (*)(int)>(FindFunction(explainer))(status);
  } else {
    NNC_CUDA_FUNCTION(cuGetErrorString)(static_cast<CUresult>(status), &text);
  }
  Fail(absl::StrCat(function, " failed: ", text == nullptr ? "unknown error" : text, " (", status, ")"));
}

}  // namespace nnc::cuda
