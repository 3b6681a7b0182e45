// The folder of one run of `nnc train`. docs/formats.md lists its files.

#ifndef MODELS_TRAIN_RUN_FOLDER_H_
#define MODELS_TRAIN_RUN_FOLDER_H_

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "models/io/file.h"

namespace nnc {

// A run claims its folder by locking the log, so two never share one, even if they start together.
class RunFolder {
 public:
  // Makes the folder if need be. Fails if it cannot be written, if a run is under way in it, or, unless this `resumes`,
  // if one has left results there.
  RunFolder(const std::filesystem::path& folder, bool resumes);
  // In parent/name-N, with a higher number than any other there.
  RunFolder(const std::filesystem::path& parent, const std::string& name);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  // A new run that got nowhere leaves nothing.
  ~RunFolder();

  // The parent/name-N with the highest number, or without a name the one that changed last.
  static std::optional<std::filesystem::path> Latest(const std::filesystem::path& parent, std::string_view name);

  const std::filesystem::path& path() const { return folder_; }
  std::filesystem::path checkpoint_path() const { return folder_ / "checkpoint.safetensors"; }
  std::filesystem::path settings_path() const { return folder_ / "run.json"; }

  // Empty for a new run.
  std::string ReadSettings() const;
  void WriteSettings(std::string_view text);

  // Drops the lines of epochs that ended after the last checkpoint, since those are run again.
  void CutLog(int lines);
  void Log(const std::string& line);

 private:
  void Claim(bool resumes);
  std::filesystem::path log_path() const { return folder_ / "metrics.jsonl"; }

  std::filesystem::path folder_;
  bool made_folder_ = true;
  bool is_new_ = true;
  io::FileHandle log_;
};

}  // namespace nnc

#endif  // MODELS_TRAIN_RUN_FOLDER_H_
