#include "nnc/runtime/backend.h"

#include <cstring>

#include "nnc/core/host_pool.h"

namespace nnc::runtime {

void* AddressOf(const Buffer& buffer, const Bindings& bindings) {
  switch (buffer.place) {
    case Buffer::Place::kArena:
      return static_cast<std::byte*>(bindings.workspace) + buffer.position;
    case Buffer::Place::kArgument:
      return bindings.arguments[buffer.position];
    case Buffer::Place::kNumber:
      return const_cast<int64_t*>(&bindings.numbers[buffer.position]);
    case Buffer::Place::kTile:
      break;
  }
  CheckFailed("a buffer outside a tile loop");
}

void* HostBackend::Allocate(size_t bytes) { return AllocateHost(bytes); }
void HostBackend::Free(void* block, size_t bytes) { FreeHost(block, bytes); }

void HostBackend::Copy(void* to, const void* from, size_t bytes) {
  if (bytes > 0) std::memcpy(to, from, bytes);
}

}  // namespace nnc::runtime
