// A vector with a fixed capacity and no heap storage, for shapes and operand lists.

#ifndef NNC_CORE_INLINE_VECTOR_H_
#define NNC_CORE_INLINE_VECTOR_H_

#include <algorithm>
#include <array>
#include <initializer_list>
#include <span>
#include <string>
#include <utility>

#include "nnc/core/error.h"

namespace nnc {

template <typename T, int kCapacity>
class InlineVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  InlineVector() = default;
  InlineVector(std::initializer_list<T> items) : InlineVector(std::span<const T>(items.begin(), items.size())) {}
  explicit InlineVector(std::span<const T> items) {
    for (const T& item : items) push_back(item);
  }

  static InlineVector Filled(int size, const T& item) {
    InlineVector result;
    for (int i = 0; i < size; ++i) result.push_back(item);
    return result;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return items_.data(); }
  const T* data() const { return items_.data(); }
  T* begin() { return data(); }
  T* end() { return data() + size_; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size_; }
  T& operator[](int i) { return items_[i]; }
  const T& operator[](int i) const { return items_[i]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }

  void push_back(T item) {
    if (size_ >= kCapacity) FailFull();
    items_[size_++] = std::move(item);
  }
  void insert(int position, T item) {
    push_back(std::move(item));
    for (int i = size_ - 1; i > position; --i) std::swap(items_[i], items_[i - 1]);
  }
  void erase(int position) {
    for (int i = position; i + 1 < size_; ++i) items_[i] = std::move(items_[i + 1]);
    items_[--size_] = T();
  }

  friend bool operator==(const InlineVector& a, const InlineVector& b) {
    if (a.size_ != b.size_) return false;
    for (int i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  [[noreturn, gnu::noinline]] static void FailFull() {
    Fail("too many axes or operands: the limit is " + std::to_string(kCapacity));
  }

  std::array<T, kCapacity> items_{};
  int size_ = 0;
};

}  // namespace nnc

#endif  // NNC_CORE_INLINE_VECTOR_H_
