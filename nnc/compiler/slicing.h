// Cuts one step into independent slices along its outermost axis, for a tile loop.

#ifndef NNC_COMPILER_SLICING_H_
#define NNC_COMPILER_SLICING_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "nnc/runtime/backend.h"
#include "nnc/runtime/plan.h"

namespace nnc::compiler {

struct Slicing {
  struct Use {
    int buffer = -1;
    // How many elements it moves on over all the slices; 0 if they share it.
    int64_t span = 0;
    // Each slice keeps to its own part of the span, which starts at the buffer's first element.
    bool is_confined = false;
  };

  // Any divisor of this is a possible number of slices, and up to `max_slices` of them are worth having.
  int64_t extent = 1;
  int64_t max_slices = 1;
  std::vector<Use> uses;  // In the order of BuffersOf.
};

std::optional<Slicing> FindSlicing(const runtime::Step& step, const runtime::Backend& backend);

// Leaves the step with the work of the first slice, and its tile strides.
void Slice(runtime::Step& step, const Slicing& slicing, int64_t slices);

}  // namespace nnc::compiler

#endif  // NNC_COMPILER_SLICING_H_
