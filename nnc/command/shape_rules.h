// The parts that most shape rules share.

#ifndef NNC_COMMAND_SHAPE_RULES_H_
#define NNC_COMMAND_SHAPE_RULES_H_

#include "nnc/command/op_def.h"

namespace nnc::command {

// The dtype that the operands from `first` on promote to, as in PyTorch: numbers and tensors of rank 0 count only if
// they are of a higher category than the others.
DType PromotedType(const Inference& inference, int first = 0);

// The operands' broadcast shape, lying in memory like the first operand that fills it. This is how channels-last, which
// convolutions start, travels through a network.
Layout BroadcastLayout(const Inference& inference);

// Integers and bools become f32.
constexpr DType FloatType(DType dtype) { return IsFloat(dtype) ? dtype : kFloat32; }

// One result, in the broadcast layout, of the promoted dtype, of its FloatType, or of bools.
void Elementwise(Inference& inference);
void FloatElementwise(Inference& inference);
void BoolElementwise(Inference& inference);

}  // namespace nnc::command

#endif  // NNC_COMMAND_SHAPE_RULES_H_
