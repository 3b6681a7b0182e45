#include "nnc/cuda/plugin.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace nnc::cuda {
namespace {

namespace fs = std::filesystem;

constexpr char kFileName[] = "libnnc_cuda.so";

fs::path FindPlugin() {
  if (const char* chosen = std::getenv("NNC_CUDA_BACKEND")) return chosen;
  std::error_code ignored;
  const fs::path program = fs::read_symlink("/proc/self/exe", ignored);
  const fs::path in_runfiles = "nnc/nnc/cuda";
  std::vector<fs::path> folders = {program.parent_path(), program.parent_path() / "../lib",
                                   (program.string() + ".runfiles") / in_runfiles};
  if (const char* runfiles = std::getenv("TEST_SRCDIR")) folders.push_back(runfiles / in_runfiles);
  for (const fs::path& folder : folders) {
    if (fs::exists(folder / kFileName, ignored)) return folder / kFileName;
  }
  return kFileName;  // The dynamic loader may know where.
}

Plugin& Load() {
  void* library = dlopen(FindPlugin().c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, "NncCudaPlugin");
  if (entry == nullptr) {
    Fail(absl::StrCat("cannot load nnc's CUDA back end, which is only built where there is a CUDA toolkit: ",
                      dlerror()));
  }
  return *reinterpret_cast<decltype(&NncCudaPlugin)>(entry)();
}

}  // namespace

Plugin& LoadPlugin() {
  static Plugin& plugin = Load();
  return plugin;
}

}  // namespace nnc::cuda
