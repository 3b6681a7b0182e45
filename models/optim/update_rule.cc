#include "models/optim/update_rule.h"

#include <cmath>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"

namespace nnc::internal {

void RequireNonNegative(std::string_view what, double value) {
  if (!std::isfinite(value) || value < 0) Fail(absl::StrCat(what, " must be finite and not negative, not ", value));
}

void InferUpdate(command::Inference& inference) {
  for (int i = 1; i < inference.operand_count(); ++i) {
    const command::TensorType& type = inference.operand(i);
    if (type.is_number) continue;
    const bool reusable = type.layout.offset == 0 && type.layout.is_dense();
    inference.AddResult(type.dtype, reusable ? type.layout : Layout::Dense(type.shape(), type.layout.order()));
  }
}

command::Expr Factor(command::Lowering& l, const command::Expr& value, const command::Expr& parameter) {
  return l.Store(Cast(value, ComputeType(parameter.dtype())));
}

command::Expr FlushSubnormal(const command::Expr& moment) {
  const double least =
      moment.dtype() == kFloat64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
  return Where(Abs(moment) < least, 0, moment);
}

void ApplyUpdate(const command::OpDef& op, const OperandList& operands, const command::Attributes& attributes) {
  Results results = ApplyAll(op, operands, attributes);
  const int first = operands.size() - results.size();
  for (int i = 0; i < results.size(); ++i) operands[first + i].CopyFrom(std::move(results[i]));
}

}  // namespace nnc::internal
