// Runs one op at once. An eager op is the plan of a graph with one node, so it is fused by the same compiler as a whole
// step. Each thread keeps those plans by op and operand layouts; their code takes sizes as arguments, so a new shape
// needs a new plan but no new machine code.

#ifndef NNC_DYNAMIC_INTERNAL_EAGER_H_
#define NNC_DYNAMIC_INTERNAL_EAGER_H_

#include "nnc/dynamic/internal/variable.h"

namespace nnc::internal {

using Values = InlineVector<Ref<Value>, command::kMaxResults>;

Values RunEagerly(const command::OpDef& op, Views operands, const command::Attributes& attributes, Device device);

// Puts the one result at `destination`. An op that updates its first operand does so in place, and ignores it.
void RunEagerlyInto(const command::OpDef& op, Views operands, const command::Attributes& attributes, Device device,
                    void* destination);

}  // namespace nnc::internal

#endif  // NNC_DYNAMIC_INTERNAL_EAGER_H_
