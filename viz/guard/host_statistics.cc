#include "viz/guard/host_statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <optional>
#include <type_traits>
#include <vector>

#include "nnc/core/threads.h"

namespace nnc::guard {
namespace {

// A block is short enough to be summed in f32. A chunk is one thread's work at a time.
constexpr size_t kBlock = 2048;
constexpr size_t kChunk = 16 * kBlock;
constexpr size_t kMaxLanes = 16;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Long doubles have room for the square of any double.
struct Moments {
  void Add(const Moments& other) {
    zeros += other.zeros;
    nans += other.nans;
    if (other.finite == 0) return;
    min = std::min(min, other.min);
    max = std::max(max, other.max);
    const long double step = other.mean - mean;
    const long double share = static_cast<long double>(other.finite) / (finite + other.finite);
    spread += other.spread + step * step * finite * share;
    mean += step * share;
    finite += other.finite;
  }

  int64_t finite = 0;
  int64_t zeros = 0;
  int64_t nans = 0;
  double min = kInfinity;
  double max = -kInfinity;
  long double mean = 0;
  long double spread = 0;  // The sum of the squared distances from the mean.
};

template <typename T>
Moments Exactly(std::span<const T> block) {
  using Wide = std::conditional_t<std::is_same_v<T, double>, long double, double>;
  Moments moments;
  Wide sum = 0;
  for (const double x : block) {
    moments.nans += std::isnan(x);
    if (!std::isfinite(x)) continue;
    ++moments.finite;
    moments.zeros += x == 0;
    moments.min = std::min(moments.min, x);
    moments.max = std::max(moments.max, x);
    sum += x;
  }
  const Wide mean = moments.min < moments.max ? sum / moments.finite : moments.min;
  Wide spread = 0;
  for (const double x : block) spread += std::isfinite(x) ? (x - mean) * (x - mean) : 0;
  moments.mean = mean;
  moments.spread = spread;
  return moments;
}

// Of the distances from a pivot.
struct Sums {
  float sum = 0;
  float squares = 0;
  float min = kInfinity;
  float max = -kInfinity;
  int zeros = 0;
  int nans = 0;
  int left_out = 0;
};

// The size is a multiple of kMaxLanes. Without kSifts, an element that is not finite spoils the sums.
#define NNC_DEFINE_SUM(name, lanes, ...)                                                                           \
  template <bool kSifts>                                                                                           \
  __VA_ARGS__ Sums name(std::span<const float> block, float pivot) {                                               \
    using Floats [[gnu::vector_size(4 * (lanes))]] = float;                                                        \
    using Counts [[gnu::vector_size(4 * (lanes))]] = int;                                                          \
    Floats sum{}, squares{}, min = sum + kInfinity, max = -min;                                                    \
    Counts zeros{}, nans{}, left_out{};                                                                            \
    for (size_t i = 0; i < block.size(); i += (lanes)) {                                                           \
      Floats x;                                                                                                    \
      std::memcpy(&x, &block[i], sizeof(x));                                                                       \
      zeros = x == 0 ? zeros + 1 : zeros;                                                                          \
      if constexpr (kSifts) {                                                                                      \
        nans = x <= kInfinity ? nans : nans + 1;                                                                   \
        left_out = x * 0 == 0 ? left_out : left_out + 1;                                                           \
        x = x * 0 == 0 ? x : pivot;                                                                                \
      }                                                                                                            \
      min = x < min ? x : min;                                                                                     \
      max = x > max ? x : max;                                                                                     \
      sum += x - pivot;                                                                                            \
      squares += (x - pivot) * (x - pivot);                                                                        \
    }                                                                                                              \
    Sums all;                                                                                                      \
    for (int i = 0; i < (lanes); ++i) {                                                                            \
      all = {all.sum + sum[i],     all.squares + squares[i], std::min(all.min, min[i]), std::max(all.max, max[i]), \
             all.zeros + zeros[i], all.nans + nans[i],       all.left_out + left_out[i]};                          \
    }                                                                                                              \
    return all;                                                                                                    \
  }

// A template would not do: the compiler settles how vectors compare before it inlines into a wider target.
NNC_DEFINE_SUM(SumBy4, 4)
#ifdef __x86_64__
NNC_DEFINE_SUM(SumBy8, 8, [[gnu::target("avx2")]])
NNC_DEFINE_SUM(SumBy16, 16, [[gnu::target("avx512f")]])
#endif

template <bool kSifts>
Sums Sum(std::span<const float> block, float pivot) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return SumBy16<kSifts>(block, pivot);
  if (__builtin_cpu_supports("avx2")) return SumBy8<kSifts>(block, pivot);
#endif
  return SumBy4<kSifts>(block, pivot);
}

// Nothing if f32 has lost too much: squares overflowed or vanished, or the pivot lay far from the mean.
std::optional<Moments> Quickly(std::span<const float> block) {
  const auto pivot = std::ranges::find_if(block, [](float x) { return std::isfinite(x); });
  if (pivot == block.end()) return std::nullopt;
  Sums sums = Sum</*kSifts=*/false>(block, *pivot);
  if (!std::isfinite(sums.squares)) sums = Sum</*kSifts=*/true>(block, *pivot);
  const int64_t finite = std::ssize(block) - sums.left_out;
  const double shift = static_cast<double>(sums.sum) / static_cast<double>(finite);
  const double spread = sums.squares - shift * sums.sum;
  const bool is_sound = std::isfinite(sums.squares) && sums.squares > 1e-32 && spread * 64 > sums.squares;
  if (!is_sound && sums.min < sums.max) return std::nullopt;
  return Moments{finite, sums.zeros, sums.nans, sums.min, sums.max, *pivot + shift, spread};
}

template <typename T>
Moments OfBlock(std::span<const T> block) {
  if constexpr (std::is_same_v<T, float>) {
    const size_t whole = block.size() / kMaxLanes * kMaxLanes;
    if (std::optional<Moments> moments = Quickly(block.first(whole))) {
      moments->Add(Exactly(block.subspan(whole)));
      return *moments;
    }
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    std::array<float, kBlock> floats;
    std::ranges::copy(block, floats.begin());
    return OfBlock<float>({floats.data(), block.size()});
  }
  return Exactly(block);
}

template <typename T>
std::span<const T> Piece(std::span<const T> elements, size_t first, size_t size) {
  return elements.subspan(first, std::min(size, elements.size() - first));
}

template <typename T>
Moments OfChunk(std::span<const T> chunk) {
  Moments moments;
  for (size_t first = 0; first < chunk.size(); first += kBlock) moments.Add(OfBlock(Piece(chunk, first, kBlock)));
  return moments;
}

template <typename T>
Moments OfAll(std::span<const T> elements) {
  if (elements.size() <= kChunk) return OfChunk(elements);
  std::vector<Moments> chunks((elements.size() + kChunk - 1) / kChunk);
  // The same team as the step's own kernels, so that each thread mostly reads what it wrote.
#pragma omp parallel for num_threads(ThreadCount()) schedule(static)
  for (size_t i = 0; i < chunks.size(); ++i) chunks[i] = OfChunk(Piece(elements, i * kChunk, kChunk));
  Moments moments;
  for (const Moments& chunk : chunks) moments.Add(chunk);
  return moments;
}

}  // namespace

template <typename T>
record::Statistics HostStatistics(std::span<const T> elements) {
  const Moments all = OfAll(elements);
  const int64_t count = std::ssize(elements);
  record::Statistics statistics{count, all.zeros, all.nans, count - all.finite - all.nans};
  if (all.finite == 0) return statistics;
  statistics.min = all.min;
  statistics.max = all.max;
  statistics.mean = std::clamp(static_cast<double>(all.mean), all.min, all.max);
  statistics.deviation = static_cast<double>(std::sqrt(all.spread / all.finite));
  return statistics;
}

template record::Statistics HostStatistics(std::span<const float>);
template record::Statistics HostStatistics(std::span<const double>);
template record::Statistics HostStatistics(std::span<const uint8_t>);
template record::Statistics HostStatistics(std::span<const int32_t>);
template record::Statistics HostStatistics(std::span<const int64_t>);

}  // namespace nnc::guard
