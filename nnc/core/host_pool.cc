#include "nnc/core/host_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <string>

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

// Linux grants more memory than it has, and kills the process that then uses it. So each time that the pools of all
// threads together have grown by this much, they ask what is left.
constexpr int64_t kBytesBetweenChecks = int64_t{64} << 20;
constinit std::atomic<int64_t> held_bytes = 0;
constinit std::atomic<int64_t> checked_bytes = kBytesBetweenChecks;

// The number after the word `key`, or else the one that the file starts with.
std::optional<int64_t> ReadNumber(const char* path, std::string_view key = "") {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

bool HasRoomFor(int64_t bytes) {
  const int64_t held = held_bytes + bytes;
  if (held <= checked_bytes) return true;
  if (const std::optional<int64_t> kilobytes = ReadNumber("/proc/meminfo", "MemAvailable:")) {
    const int64_t resident = ReadNumber("/proc/self/status", "RssAnon:").value_or(0) << 10;
    const int64_t swapped = ReadNumber("/proc/self/status", "VmSwap:").value_or(0) << 10;
    const int64_t free_swap = ReadNumber("/proc/meminfo", "SwapFree:").value_or(0) << 10;
    const int64_t container = ReadNumber("/sys/fs/cgroup/memory.max").value_or(INT64_MAX);
    // The system does not count blocks that nobody has written to yet.
    const int64_t unwritten = std::max(bytes, held - resident - swapped);
    if (unwritten + 2 * kBytesBetweenChecks > std::min(*kilobytes << 10, container - resident) + free_swap)
      return false;
  }
  checked_bytes = held + kBytesBetweenChecks;
  return true;
}

[[gnu::noinline]] void* AllocateFromSystem(size_t bytes) {
  thread_local const CacheCloser closer;
  void* block = nullptr;
  const auto allocate = [&] {
    return HasRoomFor(static_cast<int64_t>(bytes)) &&
           posix_memalign(&block, bytes >= kHugePage ? kHugePage : kHostAlignment, bytes) == 0;
  };
  if (!allocate()) {
    ReleaseHostCache();
    if (!allocate()) Fail(absl::StrCat("out of memory: ", bytes, " bytes asked for, with ", +held_bytes, " in use"));
  }
  held_bytes += static_cast<int64_t>(bytes);
  if (bytes >= kHugePage) madvise(block, bytes, MADV_HUGEPAGE);
  return block;
}

void FreeToSystem(void* block, size_t bytes) {
  held_bytes -= static_cast<int64_t>(bytes);
  std::free(block);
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
  if (!kCaching) return FreeToSystem(block, bytes);
  const SizeClass size = ClassOf(bytes);
  FreeList& list = cache.lists[size.index];
  if (cache.closed || list.lent == 0 || size.bytes > kMaxCachedBytes) return FreeToSystem(block, size.bytes);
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
  held_bytes -= static_cast<int64_t>(cache.bytes);
  cache.bytes = 0;
}

}  // namespace nnc
