// The folder that holds what one training run leaves behind: metrics.jsonl and model.safetensors.

#ifndef MODELS_TRAIN_RUN_FOLDER_H_
#define MODELS_TRAIN_RUN_FOLDER_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "models/io/file.h"

namespace nnc {

// A run claims its folder by locking the log, so two never share one, even if they start together. A run that was
// stopped before it logged anything does not count.
class RunFolder {
 public:
  // Makes the folder if need be. Fails if it cannot be written, or holds another run.
  static RunFolder At(const std::filesystem::path& folder);
  // The first of parent/name-1, parent/name-2, ... that does not exist.
  static RunFolder New(const std::filesystem::path& parent, std::string_view name);

  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  // A run that logged nothing leaves nothing.
  ~RunFolder();

  std::filesystem::path weights_path() const { return folder_ / "model.safetensors"; }
  void Log(const std::string& line);

 private:
  RunFolder(std::filesystem::path folder, bool made_folder);

  std::filesystem::path log_path() const { return folder_ / "metrics.jsonl"; }

  std::filesystem::path folder_;
  bool made_folder_;
  bool logged_ = false;
  io::FileHandle log_;
};

}  // namespace nnc

#endif  // MODELS_TRAIN_RUN_FOLDER_H_
