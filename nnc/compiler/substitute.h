// The kernel rewrite behind inlining.

#ifndef NNC_COMPILER_SUBSTITUTE_H_
#define NNC_COMPILER_SUBSTITUTE_H_

#include <optional>
#include <vector>

#include "nnc/kernel/kernel.h"

namespace nnc::compiler {

struct Substituted {
  kernel::Kernel kernel;
  // The reader's nodes that fed only a choice which the producer's constant has decided against them.
  std::vector<int> dead_origins;
};

// `reader` with its loads of the producer's buffer replaced by the producer's code. The producer has no inner axes, and
// its last instruction is its one store, which fills the buffer. Gives nothing if a load is masked or computed, or does
// not step through the producer's axes evenly.
std::optional<Substituted> Substitute(const kernel::Kernel& producer, kernel::Kernel reader);

}  // namespace nnc::compiler

#endif  // NNC_COMPILER_SUBSTITUTE_H_
