#include "models/io/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"

namespace nnc::io {
namespace {

std::string LastError() { return std::generic_category().message(errno); }

// Makes a rename last through a power cut, where the file system can.
void SyncFolderOf(const std::string& path) {
  const size_t slash = path.rfind('/');
  const int folder = open(slash == std::string::npos ? "." : path.substr(0, slash + 1).c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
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

AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)), temporary_path_(absl::StrCat(path_, ".", absl::Hex(std::random_device()()), ".part")) {
  struct stat status = {};
  if (stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) FailInFile(path_, "not a regular file");
  file_.reset(std::fopen(temporary_path_.c_str(), "wbxe"));
  if (file_ == nullptr) FailToWrite();
}

AtomicFile::~AtomicFile() {
  if (file_ != nullptr) std::remove(temporary_path_.c_str());
}

void AtomicFile::Write(std::span<const std::byte> bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) FailToWrite();
}

void AtomicFile::Commit() {
  if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0) FailToWrite();
  if (std::rename(temporary_path_.c_str(), path_.c_str()) != 0) FailToWrite();
  file_.reset();
  SyncFolderOf(path_);
}

void AtomicFile::FailToWrite() const { FailInFile(path_, "cannot write: " + LastError()); }

}  // namespace nnc::io
