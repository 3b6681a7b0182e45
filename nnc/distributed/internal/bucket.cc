#include "nnc/distributed/internal/bucket.h"

#include <array>
#include <bit>
#include <cstring>

namespace nnc::distributed {
namespace {

using Terms = std::span<const std::byte* const>;
using Targets = std::span<std::byte* const>;

class BFloat16 {
 public:
  BFloat16() = default;
  // Rounds to nearest even. A sum's NaN is quiet and has no low bits, so it stays one.
  explicit BFloat16(float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    bits_ = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  }
  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits_} << 16); }

 private:
  uint16_t bits_;
};

// From main memory, asking this far ahead makes a sum a quarter faster.
constexpr int64_t kPrefetchBytes = 4096;

// Few enough elements to stay in registers, so that the terms stream in side by side. Unless its loops are unrolled,
// GCC keeps the totals on the stack, at less than half the speed.
template <typename Element, typename Total, int kCount>
[[gnu::always_inline]] inline void SumBlock(int64_t offset, Terms terms, Targets targets) {
  const auto load = [&](const std::byte* term, int i) {
    Element element;
    std::memcpy(&element, term + offset + i * sizeof(Element), sizeof(Element));
    return static_cast<Total>(element);
  };
  std::array<Total, kCount> totals;
#pragma GCC unroll 32
  for (int i = 0; i < kCount; ++i) totals[i] = load(terms[0], i);
  for (const std::byte* term : terms.subspan(1)) {
#pragma GCC unroll 32
    for (int i = 0; i < kCount; ++i) totals[i] += load(term, i);
  }
  std::array<Element, kCount> results;
#pragma GCC unroll 32
  for (int i = 0; i < kCount; ++i) results[i] = static_cast<Element>(totals[i]);
  for (std::byte* target : targets) {
#pragma GCC unroll 32
    for (int i = 0; i < kCount; ++i) std::memcpy(target + offset + i * sizeof(Element), &results[i], sizeof(Element));
  }
}

template <typename Element, typename Total = Element>
[[gnu::always_inline]] inline void SumAs(int64_t bytes, Terms terms, Targets targets) {
  constexpr int64_t kBlockBytes = 2 * kHostAlignment;
  int64_t offset = 0;
  for (; offset + kBlockBytes <= bytes; offset += kBlockBytes) {
    for (const std::byte* term : terms) {
      __builtin_prefetch(term + offset + kPrefetchBytes);
      __builtin_prefetch(term + offset + kPrefetchBytes + kHostAlignment);
    }
    SumBlock<Element, Total, kBlockBytes / sizeof(Element)>(offset, terms, targets);
  }
  for (; offset < bytes; offset += sizeof(Element)) SumBlock<Element, Total, 1>(offset, terms, targets);
}

// Without F16C, each conversion of an f16 is a call.
[[gnu::target_clones("arch=x86-64-v3", "default")]] void Add(DType dtype, int64_t bytes, Terms terms, Targets targets) {
  switch (dtype) {
    case kBool:
      CheckFailed("bools have no sum");
    case kUInt8:
      return SumAs<uint8_t>(bytes, terms, targets);
    case kInt32:
      return SumAs<uint32_t>(bytes, terms, targets);
    case kInt64:
      return SumAs<uint64_t>(bytes, terms, targets);
    case kFloat16:
      return SumAs<_Float16, float>(bytes, terms, targets);
    case kBFloat16:
      return SumAs<BFloat16, float>(bytes, terms, targets);
    case kFloat32:
      return SumAs<float>(bytes, terms, targets);
    case kFloat64:
      return SumAs<double>(bytes, terms, targets);
  }
}

}  // namespace

void Sum(DType dtype, int64_t bytes, Terms terms, Targets targets) {
  if (terms.size() > 1) return Add(dtype, bytes, terms, targets);
  for (std::byte* target : targets) std::memmove(target, terms[0], bytes);
}

}  // namespace nnc::distributed
