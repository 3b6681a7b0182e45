#include "nnc/ops/assembly.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "absl/strings/str_join.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/definition.h"

namespace nnc {
namespace {

using internal::Reject;

// (begin, step)
constexpr OpDef kArange = {
    .name = "arange",
    .infer =
        [](Inference& inference) {
          const Attributes& attributes = inference.attributes();
          inference.AddResult(static_cast<DType>(attributes[0]), Layout::Contiguous({attributes[1]}));
        },
    .lower =
        [](Lowering& l) {
          const DType exact = Promote(l.Input(0).dtype(), l.Input(1).dtype()) == kFloat64 ? kFloat64 : kInt64;
          l.SetResult(0, l.Input(0) + Cast(Iota(l.result_type(0).shape(), 0), exact) * l.Input(1));
        },
    .attribute_names = "dtype count",
};
NNC_REGISTER_OP(kArange);

// Rounded away from 0. In integers, because a double cannot hold every i64.
double WholeSteps(int64_t begin, int64_t end, int64_t step) {
  const __int128_t distance = __int128_t{end} - begin;
  const int remainder = distance % step == 0 ? 0 : ((distance < 0) == (step < 0) ? 1 : -1);
  const __int128_t steps = (distance / step) + remainder;
  return static_cast<double>(steps);
}

void InferCat(Inference& inference) {
  const auto axis = static_cast<int>(inference.attributes()[0]);
  const TensorType& first = inference.operand(0);
  Dims shape = first.shape();
  shape[axis] = 0;
  bool channels_last = true;
  for (int i = 0; i < inference.operand_count(); ++i) {
    const TensorType& part = inference.operand(i);
    if (part.rank() != first.rank() ||
        internal::KeptShape(part.shape(), {axis}) != internal::KeptShape(shape, {axis})) {
      Fail(absl::StrCat("shapes ", ToString(first.shape()), " and ", ToString(part.shape()),
                        " may differ only along axis ", axis));
    }
    shape[axis] += part.shape()[axis];
    channels_last &= internal::HasChannelsLast(part.layout);
  }
  inference.AddResult(PromotedType(inference), channels_last ? Layout::ChannelsLast(shape) : Layout::Contiguous(shape));
}

void LowerCat(Lowering& l) {
  const auto axis = static_cast<int>(l.attributes()[0]);
  const TensorType& type = l.result_type(0);
  Array whole = l.Store(0, type.dtype, type.layout);
  int64_t begin = 0;
  for (int i = 0; i < l.input_count(); ++i) {
    const int64_t size = l.Input(i).shape()[axis];
    whole = l.Overwrite(whole.View(type.layout.Slice(axis, begin, size)), l.Input(i));
    begin += size;
  }
  l.SetResult(0, whole.View(type.layout));
}

void CatGradient(GradientContext& g) {
  const auto axis = static_cast<int>(g.attributes[0]);
  int64_t begin = 0;
  for (int i = 0; i < g.input_count(); ++i) {
    const int64_t size = g.input_type(i).shape()[axis];
    if (g.needs(i)) g.Set(i, g.upstream().Narrow(axis, begin, size));
    begin += size;
  }
}

constexpr OpDef kCat = {
    .name = "cat", .infer = InferCat, .lower = LowerCat, .gradient = CatGradient, .attribute_names = "axis"};
NNC_REGISTER_OP(kCat);

// An op takes only so many operands, so a longer list is joined in groups.
Tensor CatInGroups(std::span<const Tensor> parts, int axis) {
  const size_t group = (parts.size() + command::kMaxOperands - 1) / command::kMaxOperands;
  OperandList operands;
  for (size_t i = 0; i < parts.size(); i += group) {
    const std::span members = parts.subspan(i, std::min(group, parts.size() - i));
    operands.push_back(members.size() == 1 ? members[0] : CatInGroups(members, axis));
  }
  return ApplyAll(kCat, operands, {axis})[0];
}

// Calls visit(axis, before, after) for each padded axis.
template <typename Visit>
void ForEachPadding(const Attributes& padding, int rank, Visit visit) {
  for (int i = 0; i < padding.size(); i += 2) visit(rank - 1 - (i / 2), padding[i], padding[i + 1]);
}

void InferPad(Inference& inference) {
  const TensorType& x = inference.operand(0);
  Dims shape = x.shape();
  ForEachPadding(inference.attributes(), x.rank(), [&](int axis, int64_t before, int64_t after) {
    if (shape[axis] + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0) < 0) {
      Fail(absl::StrCat("(", before, ", ", after, ") crops more than all of axis ", axis));
    }
    shape[axis] += before + after;
  });
  inference.AddResult(x.dtype, internal::LayoutLike(x, shape));
}

void LowerPad(Lowering& l) {
  const Array x = l.InputArray(0);
  const Expr fill = Cast(l.Input(1), x.dtype);
  Layout shifted{l.result_type(0).shape(), x.layout.strides, x.layout.offset};
  Expr inside = true;
  ForEachPadding(l.attributes(), shifted.rank(), [&](int axis, int64_t before, int64_t after) {
    shifted.offset -= before * shifted.strides[axis];
    const Expr position = Iota(shifted.shape, axis);
    if (before > 0) inside = inside & (position >= Size(before));
    if (after > 0) inside = inside & (position < Size(before + x.shape()[axis]));
  });
  l.SetResult(0, x.layout.count() == 0 ? fill : Where(inside, LoadIf(x.View(shifted), inside), fill));
}

// (x, value)
constexpr OpDef kPad = {
    .name = "pad",
    .infer = InferPad,
    .lower = LowerPad,
    .gradient =
        [](GradientContext& g) {
          Attributes reversed = g.attributes;
          for (int64_t& amount : reversed) amount = -amount;
          g.Set(0, Apply(kPad, {g.upstream(), 0}, reversed));
        },
    .attribute_names = "padding",
};
NNC_REGISTER_OP(kPad);

int SplitAxis(std::string_view op, const Tensor& x, int64_t axis) {
  if (x.rank() == 0) Reject(op, "needs a tensor with an axis");
  return internal::CheckedAxis(op, axis, x.rank());
}

}  // namespace

Tensor Arange(Number end, ArangeOptions options, Location where) { return Arange(0, end, 1, options, where); }

Tensor Arange(Number begin, Number end, Number step, ArangeOptions options, Location where) {
  const CallSite site(where);
  const bool whole = !IsFloat(begin.dtype()) && !IsFloat(end.dtype()) && !IsFloat(step.dtype());
  const double steps = whole && step.AsInt() != 0 ? WholeSteps(begin.AsInt(), end.AsInt(), step.AsInt())
                                                  : (end.AsDouble() - begin.AsDouble()) / step.AsDouble();
  if (std::isnan(steps) || steps < 0 || steps > kMaxElements) {
    Reject(kArange.name, "cannot go from ", ToString(begin), " to ", ToString(end), " in steps of ", ToString(step));
  }
  const DType dtype = options.dtype.value_or(whole ? kInt64 : kFloat32);
  return Apply(kArange, {begin, step}, {static_cast<int64_t>(dtype), static_cast<int64_t>(std::ceil(steps))},
               options.device);
}

Tensor Cat(const std::vector<Tensor>& parts, int64_t axis, Location where) {
  const CallSite site(where);
  if (parts.empty()) Reject(kCat.name, "needs at least one tensor");
  for (const Tensor& part : parts) {
    if (part.rank() != parts[0].rank())
      Reject(kCat.name, "ranks differ, ", ToString(parts[0].shape()), " vs ", ToString(part.shape()));
  }
  return CatInGroups(parts, SplitAxis(kCat.name, parts[0], axis));
}

Tensor Stack(const std::vector<Tensor>& parts, int64_t axis, Location where) {
  const CallSite site(where);
  if (parts.empty()) Reject("stack", "needs at least one tensor");
  const int position = internal::CheckedAxis("stack", axis, parts[0].rank() + 1);
  std::vector<Tensor> layers;
  layers.reserve(parts.size());
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape())
      Reject("stack", "shapes differ, ", ToString(parts[0].shape()), " vs ", ToString(part.shape()));
    layers.push_back(part.Unsqueeze(position));
  }
  return CatInGroups(layers, position);
}

std::vector<Tensor> Split(const Operand& x, int64_t size, int64_t axis) {
  const CallSite site(x.where());
  const int64_t total = x.shape()[SplitAxis("split", x, axis)];
  if (size < 0 || (size == 0 && total > 0)) Reject("split", "the size must be positive, not ", size);
  std::vector<Tensor> parts;
  int64_t begin = 0;
  do {
    parts.push_back(x.Narrow(axis, begin, std::min(size, total - begin)));
    begin += size;
  } while (begin < total);
  return parts;
}

std::vector<Tensor> SplitWithSizes(const Operand& x, const std::vector<int64_t>& sizes, int64_t axis) {
  const CallSite site(x.where());
  const int64_t total = x.shape()[SplitAxis("split", x, axis)];
  std::vector<Tensor> parts;
  int64_t begin = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > total - begin) break;
    parts.push_back(x.Narrow(axis, begin, size));
    begin += size;
  }
  if (parts.size() != sizes.size() || begin != total) {
    Reject("split", "the sizes [", absl::StrJoin(sizes, ", "), "] do not divide an axis of size ", total);
  }
  return parts;
}

std::vector<Tensor> Chunk(const Operand& x, int64_t count, int64_t axis) {
  const CallSite site(x.where());
  const int64_t total = x.shape()[SplitAxis("chunk", x, axis)];
  if (count < 1) Reject("chunk", "the count must be positive, not ", count);
  return total == 0 ? std::vector<Tensor>(count, x) : Split(x, ((total - 1) / count) + 1, axis);
}

Tensor Pad(const Operand& x, const std::vector<int64_t>& padding, Number value) {
  const CallSite site(x.where());
  const auto is_sane = [](int64_t amount) { return amount >= -kMaxElements && amount <= kMaxElements; };
  if (padding.size() % 2 != 0 || std::ssize(padding) > 2 * x.rank() || !std::ranges::all_of(padding, is_sane)) {
    Reject(kPad.name, "[", absl::StrJoin(padding, ", "), "] is not a pair of amounts for each of the last axes of ",
           ToString(x.shape()));
  }
  // Full rejects a value that an integer dtype cannot hold.
  return Apply(kPad, {x, IsFloat(x.dtype()) ? internal::NumberTensor(value) : Full({}, value, x.options())},
               Attributes(padding));
}

}  // namespace nnc
