// CRC32C at the speed of memory. Abseil's packaged build uses tables, which took longer than reading a file did.

#ifndef MODELS_IO_CRC32C_H_
#define MODELS_IO_CRC32C_H_

#include <nmmintrin.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "absl/crc/crc32c.h"

namespace nnc::io {

// The instruction has a latency of three, so three parts of the data go side by side.
[[gnu::target("sse4.2")]] inline absl::crc32c_t ExtendCrc(absl::crc32c_t crc, std::span<const std::byte> bytes) {
  constexpr size_t kParts = 3;
  const size_t part_bytes = bytes.size() / (kParts * sizeof(uint64_t)) * sizeof(uint64_t);
  std::array<uint64_t, kParts> sums = {UINT32_MAX, UINT32_MAX, UINT32_MAX};
  for (size_t at = 0; at < part_bytes; at += sizeof(uint64_t)) {
#pragma GCC unroll 3
    for (size_t part = 0; part < kParts; ++part) {
      uint64_t word = 0;
      std::memcpy(&word, &bytes[part * part_bytes + at], sizeof(word));
      sums[part] = _mm_crc32_u64(sums[part], word);
    }
  }
  for (const uint64_t sum : sums)
    crc = absl::ConcatCrc32c(crc, absl::crc32c_t{~static_cast<uint32_t>(sum)}, part_bytes);
  const std::span rest = bytes.subspan(kParts * part_bytes);
  return absl::ExtendCrc32c(crc, {reinterpret_cast<const char*>(rest.data()), rest.size()});
}

}  // namespace nnc::io

#endif  // MODELS_IO_CRC32C_H_
