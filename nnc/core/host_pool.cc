#include "nnc/core/host_pool.h"

#include <sys/mman.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"

namespace nnc {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool kCaching = false;  // Reuse and rounding would hide faults from the sanitizer.
#else
constexpr bool kCaching = true;
#endif

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kMaxCachedBytes = size_t{2} << 30;
constexpr int kStepsPerOctave = 8;

struct SizeClass {
  size_t index;
  size_t bytes;
};

// Rounds up to a cache line, and above that by at most an eighth.
SizeClass ClassOf(size_t bytes) {
  const size_t last_line = bytes == 0 ? 0 : (bytes - 1) / kHostAlignment;
  const int shift = std::bit_width(last_line / (size_t{2} * kStepsPerOctave));
  const size_t step = last_line >> shift;
  return {static_cast<size_t>(shift) * kStepsPerOctave + step, ((step + 1) << shift) * kHostAlignment};
}

struct FreeBlock {
  FreeBlock* next;
};

struct FreeList {
  FreeBlock* first = nullptr;
  // Blocks that this thread has handed out and may take back. Without it, a thread that only frees (the consumer of a
  // loader) would hoard them.
  int64_t lent = 0;
};

// Has no destructor, so that tensors in static and thread-local objects can still be freed after CacheCloser has run.
struct Cache {
  std::array<FreeList, size_t{64} * kStepsPerOctave> lists;
  size_t bytes = 0;
  bool closed = false;
};
constinit thread_local Cache cache;

struct CacheCloser {
  ~CacheCloser() {
    ReleaseHostCache();
    cache.closed = true;
  }
};

[[gnu::noinline]] void* AllocateFromSystem(size_t bytes) {
  thread_local const CacheCloser closer;
  const size_t alignment = bytes >= kHugePage ? kHugePage : kHostAlignment;
  void* block = nullptr;
  if (posix_memalign(&block, alignment, bytes) != 0) {
    ReleaseHostCache();
    if (posix_memalign(&block, alignment, bytes) != 0) Fail(absl::StrCat("out of memory: ", bytes, " bytes asked for"));
  }
  if (bytes >= kHugePage) madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

}  // namespace

void* AllocateHost(size_t bytes) {
  if (!kCaching) return AllocateFromSystem(bytes);
  const SizeClass size = ClassOf(bytes);
  FreeList& list = cache.lists[size.index];
  ++list.lent;
  FreeBlock* block = list.first;
  if (block == nullptr) return AllocateFromSystem(size.bytes);
  list.first = block->next;
  cache.bytes -= size.bytes;
  return block;
}

void FreeHost(void* block, size_t bytes) {
  const SizeClass size = ClassOf(bytes);
  FreeList& list = cache.lists[size.index];
  if (!kCaching || cache.closed || list.lent == 0 || size.bytes > kMaxCachedBytes) return std::free(block);
  // Starting afresh drops the sizes that the program no longer uses.
  if (cache.bytes + size.bytes > kMaxCachedBytes) ReleaseHostCache();
  --list.lent;
  list.first = new (block) FreeBlock{list.first};
  cache.bytes += size.bytes;
}

void ReleaseHostCache() {
  for (FreeList& list : cache.lists) {
    while (FreeBlock* block = list.first) {
      list.first = block->next;
      std::free(block);
    }
  }
  cache.bytes = 0;
}

}  // namespace nnc
