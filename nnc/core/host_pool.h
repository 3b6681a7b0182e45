// Host memory for tensors and their handles, from free lists that belong to the calling thread. A loop that frees what
// it allocates stops reaching the system allocator after its first round, and takes no lock.

#ifndef NNC_CORE_HOST_POOL_H_
#define NNC_CORE_HOST_POOL_H_

#include <cstddef>

namespace nnc {

inline constexpr size_t kHostAlignment = 64;

// Fails with an Error if memory has run out.
void* AllocateHost(size_t bytes);

// `bytes` is what was asked for. Any thread may free a block.
void FreeHost(void* block, size_t bytes);

// Gives the calling thread's free blocks back to the system.
void ReleaseHostCache();

}  // namespace nnc

#endif  // NNC_CORE_HOST_POOL_H_
