// The kernel rewrite behind merging.

#ifndef NNC_COMPILER_JOIN_H_
#define NNC_COMPILER_JOIN_H_

#include <optional>
#include <span>
#include <string_view>

#include "nnc/kernel/kernel.h"
#include "nnc/runtime/plan.h"

namespace nnc::compiler {

// One kernel that does the work of `first` and then of `second`, lined up so that both touch the same element of the
// buffer `link` at the same point. What the first stores reaches the second in registers. Gives nothing if their axes
// do not line up, or if a point of the result would depend on another; `refusal` then says which, in words for
// a `first` that writes the link.
std::optional<kernel::Kernel> Join(const kernel::Kernel& first, const kernel::Kernel& second, int link,
                                   std::span<const runtime::Buffer> buffers, std::string_view& refusal);

}  // namespace nnc::compiler

#endif  // NNC_COMPILER_JOIN_H_
