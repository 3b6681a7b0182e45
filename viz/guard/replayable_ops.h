// The ops that a failure file may name. A shape rule trusts whatever applies its op, and a file is not to be trusted,
// so this adds rules for the ops of training to those that models' files have. Private to this package.

#ifndef VIZ_GUARD_REPLAYABLE_OPS_H_
#define VIZ_GUARD_REPLAYABLE_OPS_H_

#include <string_view>

#include "nnc/dynamic/apply.h"

namespace nnc::guard {

// A built-in op that has a rule, or null.
const command::OpDef* FindReplayableOp(std::string_view name);

// Returns the types of its results. Fails unless the op can be trusted with these operands, whose elements are not
// read.
InlineVector<command::TensorType, command::kMaxResults> CheckedResults(const command::OpDef& op,
                                                                       const OperandList& operands,
                                                                       const command::Attributes& attributes);

}  // namespace nnc::guard

#endif  // VIZ_GUARD_REPLAYABLE_OPS_H_
