// Reading and writing files. Every failure is an Error that opens with the file's name.

#ifndef MODELS_IO_FILE_H_
#define MODELS_IO_FILE_H_

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace nnc::io {

[[noreturn]] void FailInFile(std::string_view path, std::string_view cause);

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using FileHandle = std::unique_ptr<std::FILE, FileCloser>;

// A regular file, read from its start.
class InputFile {
 public:
  explicit InputFile(std::string path);

  int64_t size() const { return size_; }
  // Fills all of `bytes`, or fails.
  void Read(std::span<std::byte> bytes);
  // Likewise from any place, and from any number of threads. Read's own position stays.
  void ReadAt(int64_t offset, std::span<std::byte> bytes) const;

 private:
  std::string path_;
  FileHandle file_;
  int64_t size_ = 0;
};

// Refuses a larger file before reading it.
std::string ReadFile(const std::string& path, int64_t max_bytes);

// Appears at its path whole or not at all: until Commit, the bytes go to PATH.nnc-part. Writers of one path take turns
// at that file, so one that was killed leaves nothing that the next does not reuse.
//
// A symbolic link is followed, a file that is replaced passes on its permissions, and a read-only one is refused.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void Write(std::span<const std::byte> bytes);
  // Over bytes that have been written.
  void Rewrite(int64_t offset, std::span<const std::byte> bytes);
  // Puts what has been written on the disk, so that a full one shows before Commit.
  void Sync();
  void Commit();

 private:
  bool TryClaimTemporary();
  [[noreturn]] void FailToWrite() const;

  std::string path_;
  std::string target_path_;  // Past any links.
  std::string temporary_path_;
  FileHandle file_;
};

}  // namespace nnc::io

#endif  // MODELS_IO_FILE_H_
