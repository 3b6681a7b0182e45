#include "nnc/ops/indexing.h"

#include "nnc/ops/definition.h"

namespace nnc {
namespace {

using internal::Reject;
using internal::SizeAlong;

// The elements of `array` that `indices` picks along `axis` lie at `offset` from those of `start`.
struct Picks {
  Array start;
  Expr offset;
};

Picks PicksOf(const Array& array, int axis, const Expr& indices) {
  Layout start{indices.shape(), array.layout.strides, array.layout.offset};
  const int64_t stride = start.rank() == 0 ? 0 : std::exchange(start.strides[axis], 0);
  return {array.View(start), CheckIndex(indices, SizeAlong(array.shape(), axis)) * Size(stride)};
}

void InferGather(Inference& inference) {
  const TensorType& x = inference.operand(0);
  const TensorType& indices = inference.operand(1);
  const auto axis = static_cast<int>(inference.attributes()[0]);
  internal::RequireIndices(indices);
  if (indices.rank() != x.rank()) Fail(absl::StrCat("the indices must have rank ", x.rank()));
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis && indices.shape()[other] > x.shape()[other]) {
      Fail(absl::StrCat("the indices are larger than the source along axis ", other));
    }
  }
  if (x.layout.count() == 0 && indices.layout.count() > 0) Fail("cannot index an axis of size 0");
  inference.AddResult(x.dtype, Layout::Contiguous(indices.shape()));
}

// (upstream, indices)
constexpr OpDef kGatherBackward = {
    .name = "gather_backward",
    .infer =
        [](Inference& inference) {
          inference.AddResult(inference.operand(0).dtype,
                              Layout::Contiguous(internal::ListOf(inference.attributes(), 1)));
        },
    .lower =
        [](Lowering& l) {
          const TensorType& type = l.result_type(0);
          const auto axis = static_cast<int>(l.attributes()[0]);
          const Picks picks = PicksOf(l.Store(0, ComputeType(type.dtype), type.layout), axis, l.Input(1));
          const Dims colliding = type.rank() == 0 ? Dims() : Dims{axis};
          l.SetResult(0, l.ScatterAdd(picks.start, picks.offset, l.Input(0), colliding).View(type.layout));
        },
    .gradient = [](GradientContext& g) { g.Set(0, Gather(g.upstream(), g.attributes[0], g.input(1))); },
    .saves = SavesInputs(1),
    .attribute_names = "axis shape",
};
NNC_REGISTER_OP(kGatherBackward);

// One op under three names, so that errors and graphs show the one that the user wrote.
constexpr OpDef GatherOp(std::string_view name) {
  return {.name = name,
          .infer = InferGather,
          .lower =
              [](Lowering& l) {
                const Picks picks = PicksOf(l.InputArray(0), static_cast<int>(l.attributes()[0]), l.Input(1));
                l.SetResult(0, LoadAt(picks.start, picks.offset));
              },
          .gradient =
              [](GradientContext& g) {
                g.Set(0, Apply(kGatherBackward, {g.upstream(), g.input(1)},
                               internal::WithList(g.attributes, g.input_type(0).shape())));
              },
          .saves = SavesInputs(1),
          .attribute_names = "axis"};
}

constexpr OpDef kGather = GatherOp("gather");
NNC_REGISTER_OP(kGather);
constexpr OpDef kIndexSelect = GatherOp("index_select");
NNC_REGISTER_OP(kIndexSelect);
constexpr OpDef kEmbedding = GatherOp("embedding");
NNC_REGISTER_OP(kEmbedding);

constexpr OpDef kOneHot = {
    .name = "one_hot",
    .infer =
        [](Inference& inference) {
          internal::RequireIndices(inference.operand(0));
          const int64_t classes = inference.attributes()[0];
          if (classes < 1) Fail(absl::StrCat("the number of classes must be positive, not ", classes));
          Dims shape = inference.operand(0).shape();
          shape.push_back(classes);
          inference.AddResult(kInt64, Layout::Contiguous(shape));
        },
    .lower =
        [](Lowering& l) {
          const Array indices = l.InputArray(0);
          const int64_t classes = l.attributes()[0];
          const Expr index = CheckIndex(indices.View(indices.layout.Unsqueeze(indices.layout.rank())), classes);
          l.SetResult(0, index == Iota({classes}, 0));
        },
    .attribute_names = "classes",
};
NNC_REGISTER_OP(kOneHot);

// Takes the indices in row-major order, and repeats them along the other axes.
Tensor SelectAlong(const OpDef& op, const Tensor& x, int axis, const Tensor& indices) {
  Dims line = Dims::Filled(x.rank(), 1);
  Dims shape = x.shape();
  line[axis] = shape[axis] = indices.count();
  return Apply(op, {x, indices.Reshape(line).Expand(shape)}, {axis});
}

}  // namespace

Tensor IndexSelect(const Operand& x, int64_t axis, const Operand& indices) {
  const CallSite site(x.where());
  if (x.rank() == 0) Reject(kIndexSelect.name, "the source must have an axis");
  if (indices.rank() > 1)
    Reject(kIndexSelect.name, "the indices must have at most one axis, not ", ToString(indices.shape()));
  return SelectAlong(kIndexSelect, x, internal::CheckedAxis(kIndexSelect.name, axis, x.rank()), indices);
}

Tensor Gather(const Operand& x, int64_t axis, const Operand& indices) {
  const CallSite site(x.where());
  return Apply(kGather, {x, indices}, {internal::CheckedAxis(kGather.name, axis, x.rank())});
}

Tensor OneHot(const Operand& indices, int64_t classes) { return Apply(kOneHot, {indices}, {classes}); }

Tensor functional::Embedding(const Operand& indices, const Operand& weight) {
  const CallSite site(indices.where());
  if (weight.rank() != 2) Reject(kEmbedding.name, "the weight must be a matrix, not ", ToString(weight.shape()));
  Dims shape = indices.shape();
  shape.push_back(weight.shape()[1]);
  return SelectAlong(kEmbedding, weight, 0, indices).View(shape);
}

}  // namespace nnc
