#include "models/train/run_folder.h"

#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <fstream>
#include <span>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "models/deploy/model_folder.h"

namespace nnc {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxSettingsBytes = 16 << 20;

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

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool HasContents(const fs::path& file) {
  std::error_code ignored;
  return Exists(file) && !fs::is_empty(file, ignored);
}

// Those that are called NAME-NUMBER, for any name if it is empty.
std::vector<std::pair<int64_t, fs::path>> NumberedFolders(const fs::path& parent, std::string_view name) {
  std::vector<std::pair<int64_t, fs::path>> folders;
  std::error_code ignored;
  for (const fs::path& path : fs::directory_iterator(parent, ignored)) {
    const std::string text = path.filename();
    const size_t dash = text.rfind('-');
    int number = 0;
    if (dash == std::string::npos || !absl::SimpleAtoi(text.substr(dash + 1), &number)) continue;
    if (name.empty() || text.substr(0, dash) == name) folders.emplace_back(number, path);
  }
  return folders;
}

fs::path MakeNext(const fs::path& parent, std::string_view name) {
  MakeFolder(parent);
  int64_t last = 0;
  for (const auto& [number, path] : NumberedFolders(parent, name)) last = std::max(last, number);
  while (true) {
    fs::path folder = parent / absl::StrCat(name, "-", ++last);
    std::error_code error;
    if (fs::create_directory(folder, error)) return folder;
    if (error && error != std::errc::file_exists) FailToWrite(parent, error);
  }
}

}  // namespace

std::optional<fs::path> RunFolder::Latest(const fs::path& parent, std::string_view name) {
  auto folders = NumberedFolders(parent, name);
  for (auto& [order, path] : folders) {
    std::error_code ignored;
    if (name.empty()) order = fs::last_write_time(path, ignored).time_since_epoch().count();
  }
  if (folders.empty()) return std::nullopt;
  return std::ranges::max(folders).second;
}

RunFolder::RunFolder(const fs::path& folder, bool resumes) : folder_(folder), made_folder_(MakeFolder(folder)) {
  Claim(resumes);
}

RunFolder::RunFolder(const fs::path& parent, const std::string& name) : folder_(MakeNext(parent, name)) {
  Claim(/*resumes=*/false);
}

void RunFolder::Claim(bool resumes) {
  const auto check_is_free = [&] {
    const bool has_run = Exists(settings_path()) && Exists(log_path());
    is_new_ = !(resumes && Exists(settings_path()) && (has_run || Exists(checkpoint_path())));
    // A run writes its weights only after a checkpoint, so someone has removed that.
    if (!is_new_ && Exists(folder_ / kStateFileName) && !Exists(checkpoint_path())) {
      io::FailInFile(folder_.string(), "has no checkpoint to resume from, and starting afresh would replace its model");
    }
    for (const fs::path& file : {checkpoint_path(), folder_ / kStateFileName, folder_ / kConfigFileName, log_path()}) {
      if (!is_new_ || !HasContents(file)) continue;
      if (has_run) io::FailInFile(folder_.string(), "holds another run; add --resume, or choose another folder");
      io::FailInFile(file.string(), "would be overwritten; choose another folder");
    }
    // A run that got nowhere has left these two. Without the log, the file is not ours.
    if (is_new_ && Exists(settings_path()) && !has_run) {
      io::FailInFile(settings_path().string(), "would be overwritten; choose another folder");
    }
  };
  check_is_free();
  log_.reset(std::fopen(log_path().c_str(), "ae"));
  if (log_ == nullptr) FailToWrite(folder_);
  // Some network file systems have no locks, which is no reason to refuse.
  if (flock(fileno(log_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    io::FailInFile(folder_.string(), "holds another run, which is still under way");
  }
  // A short run may have come and gone before the lock.
  check_is_free();
}

RunFolder::~RunFolder() {
  if (!is_new_ || HasContents(log_path()) || Exists(checkpoint_path())) return;
  std::error_code ignored;
  fs::remove(settings_path(), ignored);
  fs::remove(log_path(), ignored);
  if (made_folder_) fs::remove(folder_, ignored);
}

std::string RunFolder::ReadSettings() const { return is_new_ ? "" : io::ReadFile(settings_path(), kMaxSettingsBytes); }

void RunFolder::WriteSettings(std::string_view text) {
  io::AtomicFile file(settings_path());
  file.Write(std::as_bytes(std::span(text)));
  file.Commit();
}

void RunFolder::CutLog(int lines) {
  std::ifstream log(log_path());
  int64_t bytes = 0;
  for (std::string line; lines > 0 && std::getline(log, line) && !log.eof(); --lines) bytes += std::ssize(line) + 1;
  if (ftruncate(fileno(log_.get()), bytes) != 0) FailToWrite(log_path());
}

void RunFolder::Log(const std::string& line) {
  if (std::fprintf(log_.get(), "%s\n", line.c_str()) < 0 || std::fflush(log_.get()) != 0) FailToWrite(log_path());
}

}  // namespace nnc
