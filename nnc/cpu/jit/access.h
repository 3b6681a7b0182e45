// Loads and stores of a vector whose lanes lie anywhere in memory, each by the cheapest means.

#ifndef NNC_CPU_JIT_ACCESS_H_
#define NNC_CPU_JIT_ACCESS_H_

#include <cstdint>

#include "nnc/cpu/jit/ir.h"

namespace nnc::cpu::jit {

// Whether lanes so far apart are loaded with the gaps between them and then shuffled, which beats a gather.
constexpr bool IsShortStride(int64_t stride) { return stride >= 2 && stride <= 4; }

// Lane i lies at address + i * stride + offsets[i], in elements.
struct Access {
  DType dtype = kFloat32;
  int lanes = 1;
  Value address;
  Value stride;
  Value offsets;  // Optional.
  Value active;   // Optional: the lanes that exist, in the last vector of an axis. The first always does.
};

// A scalar if all lanes would be the same. Gives 0 and touches nothing where the optional `mask` is false.
Value Read(const Access& access, Value mask = {});
void Write(const Access& access, Value value);

// The same as Read at `column` elements further on, which must be one of `columns` that all exist. It reads the whole
// block by rows and transposes it, work that the other columns share.
Value ReadColumn(const Access& access, int column, int columns);

// Of two optional masks.
Value Both(Value a, Value b);

}  // namespace nnc::cpu::jit

#endif  // NNC_CPU_JIT_ACCESS_H_
