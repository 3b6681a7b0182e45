// A block of memory on a device, owned or borrowed.

#ifndef NNC_DYNAMIC_INTERNAL_BYTES_H_
#define NNC_DYNAMIC_INTERNAL_BYTES_H_

#include <cstddef>
#include <utility>

#include "nnc/dynamic/backends.h"

namespace nnc::internal {

class Bytes {
 public:
  Bytes() = default;
  Bytes(runtime::Backend& backend, size_t size)
      : data_(static_cast<std::byte*>(backend.Allocate(size))), size_(size), owner_(&backend) {}
  Bytes(Bytes&& other) noexcept { Swap(other); }
  Bytes& operator=(Bytes other) noexcept {
    Swap(other);
    return *this;
  }
  ~Bytes() {
    if (owner_ != nullptr) owner_->Free(data_, size_);
  }

  static Bytes Borrowed(void* data, size_t size) {
    Bytes bytes;
    bytes.data_ = static_cast<std::byte*>(data);
    bytes.size_ = size;
    bytes.Expose();
    return bytes;
  }

  Bytes Duplicate(Device device) const {
    Bytes copy(BackendOf(device), size_);
    copy.owner_->Copy(copy.data_, data_, size_);
    return copy;
  }

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }
  // The user holds a pointer to them, and may change them unseen.
  bool is_exposed() const { return is_exposed_; }
  bool is_borrowed() const { return is_exposed_ && owner_ == nullptr; }
  void Expose() { is_exposed_ = true; }

 private:
  void Swap(Bytes& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(owner_, other.owner_);
    std::swap(is_exposed_, other.is_exposed_);
  }

  std::byte* data_ = nullptr;
  size_t size_ = 0;
  runtime::Backend* owner_ = nullptr;
  bool is_exposed_ = false;
};

}  // namespace nnc::internal

#endif  // NNC_DYNAMIC_INTERNAL_BYTES_H_
