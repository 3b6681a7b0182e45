#include "nnc/cuda/planning/disk_cache.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "absl/strings/str_cat.h"

namespace nnc::cuda {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDigestLength = 16;

std::string Digest(std::string_view text) {
  return absl::StrCat(absl::Hex(std::hash<std::string_view>()(text), absl::kZeroPad16));
}

fs::path Folder() {
  for (const auto& [variable, below] :
       {std::pair("NNC_CACHE_DIR", "cuda"), {"XDG_CACHE_HOME", "nnc/cuda"}, {"HOME", ".cache/nnc/cuda"}}) {
    if (const char* root = std::getenv(variable); root != nullptr && *root != '\0') return fs::path(root) / below;
  }
  return {};
}

}  // namespace

// An entry holds the whole key, the value's digest and the value, so neither a collision nor a torn file can mislead.
std::string CachedOnDisk(std::string_view key, const std::function<std::string()>& make) {
  const fs::path folder = Folder();
  if (folder.empty()) return make();
  const fs::path path = folder / Digest(key);
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  if (const std::string_view entry = contents.view();
      entry.starts_with(key) && entry.size() >= key.size() + kDigestLength) {
    const std::string_view value = entry.substr(key.size() + kDigestLength);
    if (entry.substr(key.size(), kDigestLength) == Digest(value)) return std::string(value);
  }

  std::string value = make();
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  const fs::path temporary = absl::StrCat(path.string(), ".", gettid());
  std::ofstream(temporary, std::ios::binary) << key << Digest(value) << value;
  fs::rename(temporary, path, ignored);
  return value;
}

}  // namespace nnc::cuda
