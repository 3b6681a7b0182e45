// A file descriptor that closes itself.

#ifndef VIZ_RECORD_DESCRIPTOR_H_
#define VIZ_RECORD_DESCRIPTOR_H_

#include <filesystem>
#include <string_view>
#include <utility>

namespace nnc::record {

class Descriptor {
 public:
  Descriptor() = default;
  // Takes it over. A negative number is none.
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_ = -1;
};

// Throws "PATH: cannot ACTION: " and what errno says.
[[noreturn]] void FailTo(std::string_view action, const std::filesystem::path& path);

}  // namespace nnc::record

#endif  // VIZ_RECORD_DESCRIPTOR_H_
