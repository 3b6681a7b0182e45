#include "models/train/run_folder.h"

#include <sys/file.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"

namespace nnc {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void FailToWrite(const fs::path& path, std::error_code error = {errno, std::generic_category()}) {
  io::FailInFile(path.string(), "cannot write here: " + error.message());
}

// Returns whether it is new.
bool MakeFolder(const fs::path& folder) {
  std::error_code error;
  const bool made = fs::create_directories(folder, error);
  if (error) FailToWrite(folder, error);
  return made;
}

}  // namespace

RunFolder RunFolder::At(const fs::path& folder) { return {folder, MakeFolder(folder)}; }

RunFolder RunFolder::New(const fs::path& parent, std::string_view name) {
  MakeFolder(parent);
  for (int number = 1;; ++number) {
    const fs::path folder = parent / absl::StrCat(name, "-", number);
    std::error_code error;
    if (fs::create_directory(folder, error)) return {folder, true};
    if (error && error != std::errc::file_exists) FailToWrite(parent, error);
  }
}

RunFolder::RunFolder(fs::path folder, bool made_folder) : folder_(std::move(folder)), made_folder_(made_folder) {
  std::error_code error;
  if (!fs::exists(fs::symlink_status(weights_path(), error))) {
    log_.reset(std::fopen(log_path().c_str(), "ae"));
    if (log_ == nullptr) FailToWrite(folder_);
    // Some network file systems have no locks, which is no reason to refuse.
    const bool in_use = flock(fileno(log_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (!in_use && fs::is_empty(log_path(), error)) return;
  }
  io::FailInFile(folder_.string(), "holds another run, which would be overwritten; choose another folder");
}

RunFolder::~RunFolder() {
  if (logged_) return;
  std::error_code ignored;
  fs::remove(log_path(), ignored);
  if (made_folder_) fs::remove(folder_, ignored);
}

void RunFolder::Log(const std::string& line) {
  logged_ = true;
  if (std::fprintf(log_.get(), "%s\n", line.c_str()) < 0 || std::fflush(log_.get()) != 0) FailToWrite(log_path());
}

}  // namespace nnc
