// Host memory for tensors and their handles, from free lists that belong to the calling thread. A loop that frees what
// it allocates stops reaching the system allocator after its first round, and takes no lock.

#ifndef NNC_CORE_HOST_POOL_H_
#define NNC_CORE_HOST_POOL_H_

#include <cstddef>
#include <vector>

namespace nnc {

inline constexpr size_t kHostAlignment = 64;

// Fails with an Error if memory has run out.
void* AllocateHost(size_t bytes);

// `bytes` is what was asked for. Any thread may free a block.
void FreeHost(void* block, size_t bytes);

// Gives the calling thread's free blocks back to the system.
void ReleaseHostCache();

template <typename T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <typename U>
  PoolAllocator(const PoolAllocator<U>& /*other*/) {}

  T* allocate(size_t count) { return static_cast<T*>(AllocateHost(count * sizeof(T))); }
  void deallocate(T* block, size_t count) { FreeHost(block, count * sizeof(T)); }

  friend bool operator==(const PoolAllocator&, const PoolAllocator&) = default;
};

// For lists that are built anew in every step.
template <typename T>
using PooledVector = std::vector<T, PoolAllocator<T>>;

}  // namespace nnc

#endif  // NNC_CORE_HOST_POOL_H_
