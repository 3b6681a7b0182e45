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

 private:
  std::string path_;
  FileHandle file_;
  int64_t size_ = 0;
};

// Appears at its path whole or not at all: until Commit, the bytes go to a temporary file beside it.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void Write(std::span<const std::byte> bytes);
  void Commit();

 private:
  [[noreturn]] void FailToWrite() const;

  std::string path_;
  std::string temporary_path_;
  FileHandle file_;
};

}  // namespace nnc::io

#endif  // MODELS_IO_FILE_H_
