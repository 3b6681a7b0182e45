#include "nnc/command/shape_rules.h"

#include <array>

namespace nnc::command {

DType PromotedType(const Inference& inference, int first) {
  // Tensors with axes, tensors without, and numbers.
  std::array<DType, 3> groups = {kBool, kBool, kBool};
  for (int i = first; i < inference.operand_count(); ++i) {
    const TensorType& operand = inference.operand(i);
    DType& group = groups[operand.is_number ? 2 : static_cast<int>(operand.rank() == 0)];
    group = Promote(group, operand.is_number && IsFloat(operand.dtype) ? kFloat32 : operand.dtype);
  }
  DType result = kBool;
  for (const DType group : groups) {
    if (Category(group) > Category(result)) result = group;
  }
  return result;
}

Layout BroadcastLayout(const Inference& inference) {
  Dims shape = inference.operand(0).shape();
  for (int i = 1; i < inference.operand_count(); ++i) {
    const Dims& other = inference.operand(i).shape();
    if (!other.empty() && other != shape) shape = BroadcastShapes(shape, other);
  }
  for (int i = 0; i < inference.operand_count(); ++i) {
    const Layout& layout = inference.operand(i).layout;
    if (layout.shape == shape && !layout.is_broadcast()) return Layout::Dense(shape, layout.order());
  }
  return Layout::Contiguous(shape);
}

void Elementwise(Inference& inference) { inference.AddResult(PromotedType(inference), BroadcastLayout(inference)); }

void FloatElementwise(Inference& inference) {
  inference.AddResult(FloatType(PromotedType(inference)), BroadcastLayout(inference));
}

void BoolElementwise(Inference& inference) { inference.AddResult(kBool, BroadcastLayout(inference)); }

}  // namespace nnc::command
