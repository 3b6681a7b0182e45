// Intrusive reference counting over pooled memory, for the small objects behind a Tensor.

#ifndef NNC_DYNAMIC_INTERNAL_REF_H_
#define NNC_DYNAMIC_INTERNAL_REF_H_

#include <atomic>
#include <cstddef>
#include <utility>

#include "nnc/core/host_pool.h"

namespace nnc::internal {

// The base of T, which may hide Destroy with its own.
template <typename T>
class Counted {
 public:
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;

  static void* operator new(size_t bytes) { return AllocateHost(bytes); }
  static void operator delete(void* block) { FreeHost(block, sizeof(T)); }
  static void Destroy(T* object) { delete object; }

  bool is_shared() const { return references_.load(std::memory_order_acquire) > 1; }
  void Retain() { references_.fetch_add(1, std::memory_order_relaxed); }
  void Release() {
    // The only owner needs no atomic write.
    if (!is_shared() || references_.fetch_sub(1, std::memory_order_acq_rel) == 1) T::Destroy(static_cast<T*>(this));
  }

 private:
  friend T;
  Counted() = default;
  ~Counted() = default;

  std::atomic<int> references_ = 1;
};

template <typename T>
class Ref {
 public:
  Ref() = default;
  // Becomes one more owner.
  explicit Ref(T* object) : object_(object) {
    if (object_ != nullptr) object_->Retain();
  }
  Ref(const Ref& other) : Ref(other.object_) {}
  Ref(Ref&& other) noexcept : object_(other.release()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr) object_->Release();
  }

  static Ref Make() {
    Ref ref;
    ref.object_ = new T;
    return ref;
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  T* release() { return std::exchange(object_, nullptr); }

 private:
  T* object_ = nullptr;
};

}  // namespace nnc::internal

#endif  // NNC_DYNAMIC_INTERNAL_REF_H_
