// The steps of applying an op, for the parts of Tensor that put them together in their own way.

#ifndef NNC_DYNAMIC_INTERNAL_DISPATCH_H_
#define NNC_DYNAMIC_INTERNAL_DISPATCH_H_

#include "nnc/command/op_def.h"
#include "nnc/dynamic/tensor.h"

namespace nnc::internal {

// copy(x; dtype, order) and full(number; dtype, shape).
extern const command::OpDef kCopy;
extern const command::OpDef kFull;
command::Attributes DTypeAnd(DType dtype, const Dims& dims);

// Fails if an integer dtype cannot hold the number.
void CheckFits(Number number, DType dtype);

// Whether the tensor's bytes could change between now and when the thread's trace runs.
bool MayChangeBeforeTraceRuns(const Tensor& tensor);
// A differentiable copy, made at once even inside a trace.
Tensor Snapshot(const Tensor& tensor);

// target += source, in place. Elements of the target may overlap, and then receive the sum of their terms.
void AddInto(const Tensor& target, const Tensor& source);

}  // namespace nnc::internal

#endif  // NNC_DYNAMIC_INTERNAL_DISPATCH_H_
