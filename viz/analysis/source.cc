#include "viz/analysis/source.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "models/io/file.h"
#include "nnc/core/error.h"
#include "viz/record/labels.h"

namespace nnc::analysis {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxFileBytes = 16 << 20;
constexpr size_t kMaxLineBytes = 1000;

}  // namespace

fs::path SourceRoot::Default() {
  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  return folder != nullptr ? fs::path(folder) : fs::current_path();
}

SourceRoot::SourceRoot(const fs::path& folder) {
  std::error_code error;
  folder_ = canonical(folder, error);
  if (error || !is_directory(folder_, error)) Fail(absl::StrCat(folder.string(), ": the source root is not a folder"));
}

std::optional<fs::path> SourceRoot::Resolve(std::string_view file) const {
  if (absl::StrContains(file, '\0')) return std::nullopt;
  std::error_code error;
  fs::path real = canonical(folder_ / file, error);
  if (error || !is_regular_file(real, error)) return std::nullopt;
  if (std::mismatch(folder_.begin(), folder_.end(), real.begin(), real.end()).first != folder_.end())
    return std::nullopt;
  return real;
}

Excerpt SourceRoot::Read(std::string_view file, int line, int lines_around) const {
  const auto refuse = [](const std::string& why) { return Excerpt{.error = record::Printable(why)}; };
  const std::optional<fs::path> path = Resolve(file);
  if (!path) return refuse(absl::StrCat(file, " is not under the source root, ", folder_.string()));
  std::string text;
  try {
    text = io::ReadFile(path->string(), kMaxFileBytes);
  } catch (const Error& error) {
    return refuse(std::string(error.cause()));
  }
  if (absl::StrContains(text, '\0')) return refuse(absl::StrCat(file, " is not UTF-8 text"));

  Excerpt excerpt = {.first_line = static_cast<int>(std::max<int64_t>(int64_t{line} - lines_around, 1))};
  if (struct stat status = {}; stat(path->c_str(), &status) == 0) excerpt.modified = status.st_mtime;
  std::string lines = absl::StrReplaceAll(absl::StripPrefix(text, "\xef\xbb\xbf"), {{"\r\n", "\n"}, {"\r", "\n"}});
  if (lines.ends_with('\n')) lines.pop_back();
  int64_t number = 0;
  for (const std::string_view content : absl::StrSplit(lines, '\n')) {
    if (++number > int64_t{line} + lines_around) break;
    if (number < excerpt.first_line) continue;
    excerpt.lines.push_back(record::Printable(absl::StrReplaceAll(content.substr(0, kMaxLineBytes), {{"\t", "    "}})));
  }
  if (line < 1 || line > number) return refuse(absl::StrCat(file, " has no line ", line, ": it may have changed"));
  return excerpt;
}

}  // namespace nnc::analysis
