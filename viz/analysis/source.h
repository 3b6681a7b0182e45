// Source files, read only under a root that the viewer's user chose: a record may name any file at all.
//
//   const SourceRoot root(SourceRoot::Default());
//   for (const std::string& line : root.Read("models/gpt.cc", 88).lines) ...

#ifndef VIZ_ANALYSIS_SOURCE_H_
#define VIZ_ANALYSIS_SOURCE_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace nnc::analysis {

struct Excerpt {
  // Its lines may then not be those that ran. `started` is a RunInfo's.
  bool was_edited_since(int64_t started) const { return started > 0 && modified > started; }

  int first_line = 0;
  std::vector<std::string> lines;  // Printable, with spaces for tabs.
  std::string error;               // Why there are none.
  int64_t modified = 0;            // Seconds since 1970.
};

class SourceRoot {
 public:
  // The user's working directory, under `bazel run` too.
  static std::filesystem::path Default();

  // Throws Error unless it is a folder.
  explicit SourceRoot(const std::filesystem::path& folder);

  const std::filesystem::path& folder() const { return folder_; }
  // The real path of a regular file, if that lies under the root once every symbolic link is followed.
  std::optional<std::filesystem::path> Resolve(std::string_view file) const;
  // Reads the file on every call.
  Excerpt Read(std::string_view file, int line, int lines_around = 3) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_SOURCE_H_
