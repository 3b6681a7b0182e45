// What the definitions of the built-in ops share. Private to this package.

#ifndef NNC_OPS_DEFINITION_H_
#define NNC_OPS_DEFINITION_H_

#include <cstdint>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "nnc/command/lowering.h"
#include "nnc/command/shape_rules.h"
#include "nnc/core/provenance.h"
#include "nnc/dynamic/apply.h"

namespace nnc {

// NOLINTBEGIN(google-global-names-in-headers, misc-unused-using-decls)
using command::Array;
using command::Attributes;
using command::Elementwise;
using command::Expr;
using command::FloatElementwise;
using command::Inference;
using command::Iota;
using command::Lowering;
using command::Offsets;
using command::OpDef;
using command::Reduction;
using command::SavesInputs;
using command::SavesResults;
using command::Size;
using command::TensorType;
// NOLINTEND(google-global-names-in-headers, misc-unused-using-decls)

namespace internal {

// Fails on behalf of a public function. Shape rules call Fail, because the op's name is added for them.
template <typename... Cause>
[[noreturn]] void Reject(std::string_view op, const Cause&... cause) {
  Fail(absl::StrCat(op, ": ", cause...));
}

// As NormalizeAxis, but the error names the op.
int CheckedAxis(std::string_view op, int64_t axis, int rank);

// "f32[2, 3]".
inline std::string Describe(const Tensor& x) { return ToString(x.dtype(), x.shape()); }

// A number as an element of an OperandList.
inline Tensor NumberTensor(Number number) { return Operand(number); }

// The size along an axis, where rank 0 has one element along axis 0.
inline int64_t SizeAlong(const Dims& shape, int axis) { return shape.empty() ? 1 : shape[axis]; }

// The shape with size 1 along `axes`, and how many elements fall into each that remains.
Dims KeptShape(Dims shape, const Dims& axes);
int64_t ReducedCount(const Dims& shape, const Dims& axes);

// Lists that travel as attributes. A list stands last, from `first` on.
Attributes WithList(Attributes attributes, const Dims& list);
Dims ListOf(const Attributes& attributes, int first = 0);

// For shape rules.
void RequireFloat(const TensorType& operand);
void RequireIndices(const TensorType& operand);
void RequireOneDType(const Inference& inference);
// As Elementwise, but not for bools.
void NumericElementwise(Inference& inference);
// One result with the shape and dtype of operand 0, lying in memory like it.
void LikeFirstOperand(Inference& inference);

inline Layout LayoutLike(const TensorType& model, const Dims& shape) {
  return Layout::Dense(shape, model.layout.order());
}
bool HasChannelsLast(const Layout& layout);

// An operand in the dtype in which result 0 is computed.
inline Expr Promoted(const Lowering& l, int i) { return Cast(l.Input(i), ComputeType(l.result_type(0).dtype)); }

Expr IsFinite(const Expr& x);

// Each element's row-major position among those that differ from it only along `axes`.
Expr PositionAlong(const Dims& shape, const Dims& axes);

// In f64, with `axes` kept. Of no elements, both are 0.
struct Moments {
  Expr mean;
  Expr squared_deviations;  // Their sum.
};
// Unless `is_shifted` by the first element, the variance is off by about 1e-15 of the squared mean.
Moments MomentsOf(Lowering& l, const Array& x, const Dims& axes, bool is_shifted = true);

}  // namespace internal
}  // namespace nnc

#endif  // NNC_OPS_DEFINITION_H_
