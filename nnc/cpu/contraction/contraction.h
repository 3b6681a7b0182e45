// A library call that is ready to run, whoever implements it.

#ifndef NNC_CPU_CONTRACTION_CONTRACTION_H_
#define NNC_CPU_CONTRACTION_CONTRACTION_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "nnc/command/library_call.h"
#include "nnc/cpu/contraction/prefetcher.h"
#include "nnc/cpu/micro/microkernels.h"

namespace nnc::cpu {

constexpr int64_t DivideUp(int64_t size, int64_t unit) { return (size + unit - 1) / unit; }
constexpr int64_t RoundUp(int64_t size, int64_t unit) { return DivideUp(size, unit) * unit; }

inline constexpr int64_t kFloatsPerLine = 16;
constexpr int64_t FloatBytes(int64_t count) { return count * static_cast<int64_t>(sizeof(float)); }
inline float* Floats(void* address) { return static_cast<float*>(address); }
inline const float* Floats(const void* address) { return static_cast<const float*>(address); }

// 0, step, 2 * step and so on.
std::vector<int64_t> Multiples(int64_t count, int64_t step);

struct Range {
  int64_t size() const { return end - begin; }

  int64_t begin = 0;
  int64_t end = 0;
};

// One of `count` even parts of some work.
struct Share {
  Range Of(int64_t size) const { return {size * index / count, size * (index + 1) / count}; }
  // It starts at a multiple of `unit`.
  Range Of(int64_t size, int64_t unit) const {
    const Range units = Of(DivideUp(size, unit));
    return {std::min(units.begin * unit, size), std::min(units.end * unit, size)};
  }

  int index = 0;
  int count = 1;
};

// How a contraction will be run.
struct Setting {
  bool in_tile_loop() const { return tiles > 1; }

  int threads = 1;
  int64_t tiles = 1;
  // `b` seldom changes, so what Begin packs of it serves many runs.
  bool keeps_b = false;
};

// The first element of each array, and the memory that the contraction asked for.
struct Operands {
  void Pace(int64_t multiply_adds) const {
    if (upcoming != nullptr) upcoming->Advance(multiply_adds);
  }

  const void* a = nullptr;
  const void* b = nullptr;
  const void* bias = nullptr;
  void* out = nullptr;
  // Lasts from Begin to End.
  std::byte* shared = nullptr;
  // Belongs to `thread`, and lasts for one call.
  std::byte* scratch = nullptr;
  int thread = 0;
  // What later steps of a tile loop will touch. Multiply should Pace it by the call's MultiplyAdds in all.
  Prefetcher* upcoming = nullptr;
};

// Each phase runs for every share, on the threads that it was made for, before the next one starts. In a tile loop,
// Multiply instead runs whole for each tile, on that tile's operands.
class Contraction {
 public:
  struct Needs {
    int64_t shared_bytes = 0;
    int64_t scratch_bytes = 0;
    bool begins = false;
    bool ends = false;
    // Multiply is called once, outside any team.
    bool starts_threads = false;
  };

  virtual ~Contraction() = default;

  virtual Needs needs() const = 0;
  // Packs weights, or clears partial sums.
  virtual void Begin(const Operands& /*operands*/, Share /*share*/) const {}
  virtual void Multiply(const Operands& operands, Share share) const = 0;
  // Adds up the threads' partial sums.
  virtual void End(const Operands& /*operands*/, Share /*share*/) const {}
};

// A slice of rows at a time, with the operands paced in between.
void MultiplyPaced(const Microkernels& micro, const Operands& operands, Product product);

int64_t MultiplyAdds(const command::LibraryCall& call);

// The same product with as few batch axes as can be: where `b` is the same for all of one, it joins the rows.
command::LibraryCall FoldBatches(command::LibraryCall matmul);

// How far matrix number `matrix` of a batch lies beyond the first.
int64_t BatchOffset(const Layout& matrices, int64_t matrix);
int64_t BatchCount(const Layout& matrices);

// A convolution's arrays by what they hold, whichever of them the call computes.
struct ConvArrays {
  explicit ConvArrays(const command::LibraryCall& call);

  command::Array input;
  command::Array weight;
  command::Array output;
};

}  // namespace nnc::cpu

#endif  // NNC_CPU_CONTRACTION_CONTRACTION_H_
