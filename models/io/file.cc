#include "models/io/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"

namespace nnc::io {
namespace {

std::string LastError() { return std::generic_category().message(errno); }

// Also those that lead to no file yet.
std::string FollowLinks(const std::string& path) {
  constexpr int kMaxLinks = 40;
  std::filesystem::path target = path;
  for (int i = 0; i < kMaxLinks; ++i) {
    std::error_code is_no_link;
    const std::filesystem::path next = std::filesystem::read_symlink(target, is_no_link);
    if (is_no_link) return target;
    target = target.parent_path() / next;
  }
  FailInFile(path, "cannot write: too many levels of symbolic links");
}

// Makes a rename last through a power cut, where the file system can. False if the disk has failed.
bool SyncFolderOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  const int folder = open(slash == std::string::npos ? "." : path.substr(0, slash + 1).c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return true;
  const bool is_synced = fsync(folder) == 0 || errno == EINVAL;
  close(folder);
  return is_synced;
}

}  // namespace

void FailInFile(std::string_view path, std::string_view cause) { Fail(absl::StrCat(path, ": ", cause)); }

InputFile::InputFile(std::string path) : path_(std::move(path)) {
  struct stat status = {};
  // Before opening, which would wait for ever on a pipe.
  if (stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) FailInFile(path_, "not a regular file");
  file_.reset(std::fopen(path_.c_str(), "rbe"));
  if (file_ == nullptr || fstat(fileno(file_.get()), &status) != 0) FailInFile(path_, "cannot read: " + LastError());
  size_ = status.st_size;
}

void InputFile::Read(std::span<std::byte> bytes) {
  if (bytes.empty() || std::fread(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size()) return;
  FailInFile(path_, std::ferror(file_.get()) != 0 ? "cannot read: " + LastError() : "the file is cut off");
}

void InputFile::ReadAt(int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(pread(fileno(file_.get()), bytes.data(), bytes.size(), offset));
    if (count <= 0) FailInFile(path_, count < 0 ? "cannot read: " + LastError() : "the file is cut off");
    bytes = bytes.subspan(count);
    offset += count;
  }
}

std::string ReadFile(const std::string& path, int64_t max_bytes) {
  InputFile file(path);
  if (file.size() > max_bytes) FailInFile(path, absl::StrCat("has ", file.size(), " bytes; the limit is ", max_bytes));
  std::string bytes(file.size(), '\0');
  file.Read(std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)), target_path_(FollowLinks(path_)), temporary_path_(target_path_ + ".nnc-part") {
  if (path_.empty()) Fail("cannot write a file whose path is empty");
  struct stat old = {};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) FailInFile(path_, "not a regular file");
  // A rename would not ask, and access() lets root write anything.
  if (replaces && ((old.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0 || access(path_.c_str(), W_OK) != 0)) {
    FailInFile(path_, "cannot write: the file is read-only");
  }
  while (!TryClaimTemporary()) {
  }
  if (ftruncate(fileno(file_.get()), 0) != 0) FailToWrite();
  if (replaces) fchmod(fileno(file_.get()), old.st_mode & ACCESSPERMS);  // Not every file system has permissions.
}

bool AtomicFile::TryClaimTemporary() {
  const int descriptor = open(temporary_path_.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, DEFFILEMODE);
  if (descriptor < 0) FailToWrite();
  file_.reset(fdopen(descriptor, "wb"));
  if (file_ == nullptr) FailToWrite();
  TEMP_FAILURE_RETRY(flock(descriptor, LOCK_EX));  // Nor has every one locks.
  // The writer before us may have renamed or removed it meanwhile.
  struct stat ours = {};
  struct stat named = {};
  if (fstat(descriptor, &ours) != 0) FailToWrite();
  return stat(temporary_path_.c_str(), &named) == 0 && named.st_ino == ours.st_ino;
}

AtomicFile::~AtomicFile() {
  if (file_ != nullptr) std::remove(temporary_path_.c_str());
}

void AtomicFile::Write(std::span<const std::byte> bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) FailToWrite();
}

void AtomicFile::Rewrite(int64_t offset, std::span<const std::byte> bytes) {
  if (std::fseek(file_.get(), offset, SEEK_SET) != 0) FailToWrite();
  Write(bytes);
  if (std::fseek(file_.get(), 0, SEEK_END) != 0) FailToWrite();
}

void AtomicFile::Sync() {
  if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0) FailToWrite();
}

void AtomicFile::Commit() {
  Sync();
  if (std::rename(temporary_path_.c_str(), target_path_.c_str()) != 0) FailToWrite();
  file_.reset();
  if (!SyncFolderOf(target_path_)) FailToWrite();
}

void AtomicFile::FailToWrite() const { FailInFile(path_, "cannot write: " + LastError()); }

}  // namespace nnc::io
