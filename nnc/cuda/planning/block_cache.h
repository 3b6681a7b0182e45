// Keeps freed blocks of device memory for reuse, because the driver's calls are slow and freeing waits for the GPU.
// All work on a GPU goes through one stream, so a block can be handed out again while work on it is still queued.

#ifndef NNC_CUDA_PLANNING_BLOCK_CACHE_H_
#define NNC_CUDA_PLANNING_BLOCK_CACHE_H_

#include <cstddef>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace nnc::cuda {

class BlockCache {
 public:
  // `allocate` returns null if memory has run out.
  BlockCache(std::function<void*(size_t)> allocate, std::function<void(void*)> free)
      : allocate_(std::move(allocate)), free_(std::move(free)) {}

  // Null if memory has run out even after the cached blocks have been given back.
  void* Allocate(size_t bytes);
  void Free(void* block, size_t bytes);

  // Gives the cached blocks back.
  void Release();

 private:
  std::function<void*(size_t)> allocate_;
  std::function<void(void*)> free_;
  std::mutex mutex_;
  absl::flat_hash_map<size_t, std::vector<void*>> blocks_by_size_;
};

}  // namespace nnc::cuda

#endif  // NNC_CUDA_PLANNING_BLOCK_CACHE_H_
