#include "nnc/ops/definition.h"

#include <algorithm>
#include <limits>

namespace nnc::internal {

int CheckedAxis(std::string_view op, int64_t axis, int rank) {
  try {
    return NormalizeAxis(axis, rank);
  } catch (const Error& error) {
    Reject(op, error.cause());
  }
}

Dims KeptShape(Dims shape, const Dims& axes) {
  for (const int64_t axis : axes) shape[static_cast<int>(axis)] = 1;
  return shape;
}

int64_t ReducedCount(const Dims& shape, const Dims& axes) {
  int64_t count = 1;
  for (const int64_t axis : axes) count *= shape[static_cast<int>(axis)];
  return count;
}

Attributes WithList(Attributes attributes, const Dims& list) {
  for (const int64_t item : list) attributes.push_back(item);
  return attributes;
}

Dims ListOf(const Attributes& attributes, int first) { return Dims(std::span(attributes).subspan(first)); }

void RequireFloat(const TensorType& operand) {
  if (!IsFloat(operand.dtype)) Fail(absl::StrCat("expected floats, not ", Name(operand.dtype)));
}

void RequireIndices(const TensorType& operand) {
  if (operand.dtype != kInt32 && operand.dtype != kInt64) {
    Fail(absl::StrCat("indices must be i32 or i64, not ", Name(operand.dtype)));
  }
}

void RequireOneDType(const Inference& inference) {
  const DType first = inference.operand(0).dtype;
  for (int i = 1; i < inference.operand_count(); ++i) {
    const DType other = inference.operand(i).dtype;
    if (other != first) Fail(absl::StrCat("dtypes differ, ", Name(first), " vs ", Name(other)));
  }
}

void NumericElementwise(Inference& inference) {
  const DType dtype = PromotedType(inference);
  if (dtype == kBool) Fail("not defined for bools");
  inference.AddResult(dtype, BroadcastLayout(inference));
}

void LikeFirstOperand(Inference& inference) {
  const TensorType& x = inference.operand(0);
  inference.AddResult(x.dtype, LayoutLike(x, x.shape()));
}

bool HasChannelsLast(const Layout& layout) { return layout.rank() == 4 && layout.order().back() == 1; }

Expr IsFinite(const Expr& x) { return IsFloat(x.dtype()) ? Abs(x) < std::numeric_limits<double>::infinity() : true; }

Expr PositionAlong(const Dims& shape, const Dims& axes) {
  Dims sizes = Dims::Filled(shape.size(), 1);
  for (const int64_t axis : axes) sizes[static_cast<int>(axis)] = shape[static_cast<int>(axis)];
  return Offsets(Layout::Contiguous(sizes));
}

// One pass. Measuring from an element of the data keeps the difference of the two sums from cancelling.
Moments MomentsOf(Lowering& l, const Array& x, const Dims& axes, bool is_shifted) {
  Expr origin = 0.0;
  if (is_shifted && x.layout.count() > 0) {
    const Array first = x.View({KeptShape(x.shape(), axes), x.layout.strides, x.layout.offset});
    origin = l.Store(Cast(Where(IsFinite(first), first, 0), kFloat64));
  }
  const Expr distance = Cast(x, kFloat64) - origin;
  const Array sum = l.Reduce(Reduction::kSum, distance, axes);
  const Array squares = l.Reduce(Reduction::kSum, distance * distance, axes);
  const Expr mean_distance = sum / Size(std::max<int64_t>(ReducedCount(x.shape(), axes), 1));
  return {origin + mean_distance, Max(squares - sum * mean_distance, 0)};
}

}  // namespace nnc::internal
