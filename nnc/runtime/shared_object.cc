#include "nnc/runtime/shared_object.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"

namespace nnc::runtime {
namespace {

namespace fs = std::filesystem;

fs::path Find(const SharedObject& object) {
  if (const char* chosen = std::getenv(object.variable)) return chosen;
  std::error_code ignored;
  const fs::path program = fs::read_symlink("/proc/self/exe", ignored);
  const fs::path in_runfiles = fs::path("nnc") / object.package;
  std::vector<fs::path> folders = {program.parent_path(), program.parent_path() / "../lib",
                                   (program.string() + ".runfiles") / in_runfiles};
  if (const char* runfiles = std::getenv("TEST_SRCDIR")) folders.push_back(runfiles / in_runfiles);
  for (const fs::path& folder : folders) {
    if (fs::exists(folder / object.file_name, ignored)) return folder / object.file_name;
  }
  return object.file_name;  // The dynamic loader may know where.
}

}  // namespace

void* LoadEntry(const SharedObject& object) {
  void* library = dlopen(Find(object).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : dlsym(library, object.entry);
  if (entry == nullptr) Fail(absl::StrCat("cannot load ", object.description, ": ", dlerror()));
  return entry;
}

}  // namespace nnc::runtime
