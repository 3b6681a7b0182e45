#include "nnc/cuda/planning/block_cache.h"

#include <algorithm>
#include <bit>

namespace nnc::cuda {
namespace {

// Up to a multiple of 256 bytes, and above that by at most a sixteenth.
size_t RoundedSize(size_t bytes) {
  const size_t step = std::max<size_t>(256, std::bit_floor(bytes) / 16);
  return std::max(step, (bytes + step - 1) / step * step);
}

}  // namespace

void* BlockCache::Allocate(size_t bytes) {
  const size_t size = RoundedSize(bytes);
  {
    const std::scoped_lock lock(mutex_);
    if (std::vector<void*>& blocks = blocks_by_size_[size]; !blocks.empty()) {
      void* block = blocks.back();
      blocks.pop_back();
      return block;
    }
  }
  if (void* block = allocate_(size)) return block;
  Release();
  return allocate_(size);
}

void BlockCache::Free(void* block, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  blocks_by_size_[RoundedSize(bytes)].push_back(block);
}

void BlockCache::Release() {
  const std::scoped_lock lock(mutex_);
  for (auto& [size, blocks] : blocks_by_size_) {
    for (void* block : std::exchange(blocks, {})) free_(block);
  }
}

}  // namespace nnc::cuda
