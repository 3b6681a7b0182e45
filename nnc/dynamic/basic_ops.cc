#include "nnc/dynamic/basic_ops.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "absl/strings/str_cat.h"
#include "nnc/command/lowering.h"
#include "nnc/command/shape_rules.h"
#include "nnc/core/provenance.h"
#include "nnc/dynamic/apply.h"
#include "nnc/dynamic/internal/dispatch.h"

namespace nnc {
namespace {

using command::Inference;
using command::Lowering;
using command::OpDef;

DType DTypeIn(const command::Attributes& attributes) { return static_cast<DType>(attributes[0]); }
Dims DimsIn(const command::Attributes& attributes) { return Dims(std::span(attributes).subspan(1)); }

void PassThrough(GradientContext& g) {
  for (int i = 0; i < g.input_count(); ++i) g.Set(i, g.upstream());
}

// Keeps the axes, with size 1.
constexpr OpDef kSum = {
    .name = "sum",
    .infer =
        [](Inference& in) {
          const command::TensorType& x = in.operand(0);
          Dims shape = x.shape();
          for (const int64_t axis : in.attributes()) shape[static_cast<int>(axis)] = 1;
          in.AddResult(IsFloat(x.dtype) ? x.dtype : kInt64, Layout::Dense(shape, x.layout.order()));
        },
    .lower = [](Lowering& l) { l.SetResult(0, l.Reduce(command::Reduction::kSum, l.Input(0), Dims(l.attributes()))); },
    .gradient = PassThrough,
    .attribute_names = "axes",
};
NNC_REGISTER_OP(kSum);

}  // namespace

namespace internal {

constexpr OpDef kAdd = {
    .name = "add",
    .infer = command::Elementwise,
    .lower = [](Lowering& l) { l.SetResult(0, l.Input(0) + l.Input(1)); },
    .gradient = PassThrough,
};
NNC_REGISTER_OP(kAdd);

constexpr OpDef kCopy = {
    .name = "copy",
    .infer =
        [](Inference& in) {
          in.AddResult(DTypeIn(in.attributes()), Layout::Dense(in.operand(0).shape(), DimsIn(in.attributes())));
        },
    .lower = [](Lowering& l) { l.SetResult(0, l.Input(0)); },
    .gradient = PassThrough,
    .attribute_names = "dtype order",
};
NNC_REGISTER_OP(kCopy);

constexpr OpDef kFull = {
    .name = "full",
    .infer = [](Inference& in) { in.AddResult(DTypeIn(in.attributes()), Layout::Contiguous(DimsIn(in.attributes()))); },
    .lower = [](Lowering& l) { l.SetResult(0, l.Input(0)); },
    .attribute_names = "dtype shape",
};
NNC_REGISTER_OP(kFull);

command::Attributes DTypeAnd(DType dtype, const Dims& dims) {
  command::Attributes attributes = {static_cast<int64_t>(dtype)};
  for (const int64_t dim : dims) attributes.push_back(dim);
  return attributes;
}

void CheckFits(Number number, DType dtype) {
  if (IsInteger(dtype) && number.To(dtype).AsDouble() != std::trunc(number.AsDouble())) {
    Fail(absl::StrCat("the number ", ToString(number), " does not fit in ", Name(dtype)));
  }
}

}  // namespace internal

Tensor Full(const Dims& shape, const Operand& value, TensorOptions options) {
  const CallSite site(value.where());
  internal::CheckFits(value.number(), options.dtype);
  return Apply(internal::kFull, {value}, internal::DTypeAnd(options.dtype, shape), options.device);
}

Tensor Zeros(const Dims& shape, TensorOptions options, Location where) { return Full(shape, {0, where}, options); }
Tensor Ones(const Dims& shape, TensorOptions options, Location where) { return Full(shape, {1, where}, options); }

Tensor FullLike(const Operand& model, const Operand& value) {
  const CallSite site(model.where());
  const Dims order = model.layout().order();
  if (std::ranges::is_sorted(order)) return Full(model.shape(), value, model.options());
  return CopyAs(Full({}, value, model.options()).Expand(model.shape()), model.dtype(), order);
}

Tensor ZerosLike(const Operand& model) { return FullLike(model, 0); }
Tensor OnesLike(const Operand& model) { return FullLike(model, 1); }

Tensor CopyAs(const Operand& x, DType dtype, const Dims& order) {
  const CallSite site(x.where());
  if (!std::ranges::is_permutation(order, x.layout().order())) {
    Fail(absl::StrCat("copy: ", ToString(order), " is not an order of the axes of ", ToString(x.shape())));
  }
  return Apply(internal::kCopy, {x}, internal::DTypeAnd(dtype, order));
}

Tensor operator+(const Operand& a, const Operand& b) { return Apply(internal::kAdd, {a, b}); }

Tensor SumTo(const Operand& x, const Dims& shape) {
  const CallSite site(x.where());
  const int lead = x.rank() - shape.size();
  command::Attributes axes;
  for (int axis = 0; axis < x.rank() || lead < 0; ++axis) {
    const int64_t wanted = axis < lead ? 1 : shape[axis - lead];
    if (lead < 0 || (wanted != x.shape()[axis] && wanted != 1)) {
      Fail(absl::StrCat("sum: shape ", ToString(shape), " does not broadcast to ", ToString(x.shape())));
    }
    if (wanted != x.shape()[axis]) axes.push_back(axis);
  }
  const Tensor sum = Apply(kSum, {x}, axes);
  return lead == 0 ? sum : sum.View(shape);
}

}  // namespace nnc
