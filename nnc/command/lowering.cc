#include "nnc/command/lowering.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "nnc/command/contraction.h"
#include "nnc/kernel/axes.h"
#include "nnc/kernel/builder.h"
#include "nnc/kernel/scalar_math.h"

namespace nnc::command {
namespace {

using kernel::Id;
using kernel::Op;

std::vector<kernel::Axis> AxesOf(const Dims& shape, const Dims& inner_axes) {
  std::vector<kernel::Axis> axes;
  for (const int64_t size : shape) axes.push_back({size});
  for (const int64_t axis : inner_axes) axes.at(axis).inner = true;
  return axes;
}

// Writes formulas into a kernel that runs over `shape`.
class KernelWriter {
 public:
  KernelWriter(const Dims& shape, const Dims& inner_axes) : shape_(shape), builder_(AxesOf(shape, inner_axes)) {}

  Id Add(Op op, DType dtype, Id arg) { return builder_.Add({op, dtype, {arg, kernel::kNone, kernel::kNone}}); }

  Id Add(const std::shared_ptr<const Expr::Node>& node) {
    if (node == nullptr) return kernel::kNone;
    if (auto found = ids_.find(node); found != ids_.end()) return found->second;
    kernel::Instruction instruction{
        .op = node->op, .dtype = node->dtype, .buffer = node->array.buffer, .value = node->value};
    for (size_t i = 0; i < node->args.size(); ++i) instruction.args[i] = Add(node->args[i]);
    if (kernel::HasMap(node->op)) instruction.map = MapOf(node->array.layout);
    return ids_[node] = builder_.Add(std::move(instruction));
  }

  kernel::Kernel Finish(Op store, const Array& target, Id value, Id offset = kernel::kNone) && {
    const Id converted = Add(Op::kCast, target.dtype, value);
    builder_.Add({store, target.dtype, {converted, offset, kernel::kNone}, target.buffer, MapOf(target.layout)});
    kernel::Kernel kernel = std::move(builder_).Finish();
    kernel::SimplifyAxes(kernel);
    return kernel;
  }

 private:
  kernel::IndexMap MapOf(const Layout& layout) const {
    const Dims strides = layout.Expand(shape_).strides;
    return {layout.offset, {strides.begin(), strides.end()}};
  }

  Dims shape_;
  kernel::Builder builder_;
  absl::flat_hash_map<std::shared_ptr<const Expr::Node>, Id> ids_;
};

kernel::Kernel MapKernel(const Expr& value, const Array& target) {
  KernelWriter writer(target.shape(), {});
  const Id id = writer.Add(value.node());
  return std::move(writer).Finish(Op::kStore, target, id);
}

const Array* AsArray(const Expr& value) {
  const Expr::Node& node = *value.node();
  return node.op == Op::kLoad && !node.weak && !node.args[0] && !node.args[1] ? &node.array : nullptr;
}

// The order in memory of the largest array in the formula.
Dims PreferredOrder(const Expr& value) {
  Layout best = Layout::Contiguous(value.shape());
  int64_t best_span = 1;
  std::vector<const Expr::Node*> nodes = {value.node().get()};
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Expr::Node& node = *nodes[i];
    if (node.op == Op::kLoad && node.array.layout.span() > best_span) {
      best = node.array.layout.Expand(value.shape());
      best_span = node.array.layout.span();
    }
    for (const auto& arg : node.args) {
      if (arg && std::ranges::find(nodes, arg.get()) == nodes.end()) nodes.push_back(arg.get());
    }
  }
  return best.order();
}

}  // namespace

kernel::Kernel CopyKernel(const Array& from, const Array& to) { return MapKernel(from, to); }

Lowering::Lowering(StepSink& sink, std::vector<Expr> inputs, const Attributes& attributes,
                   std::span<const TensorType> results)
    : sink_(sink),
      inputs_(std::move(inputs)),
      attributes_(attributes),
      result_types_(results),
      result_buffers_(results.size(), -1) {}

void Lowering::SetResult(int i, const Expr& value) { SetResult(i, value, result_type(i).layout); }

void Lowering::SetResult(int i, const Expr& value, const Layout& view) {
  const TensorType& type = result_type(i);
  NNC_CHECK(view.count() == type.layout.count() && view.is_dense());
  if (const Array* array = AsArray(value); array && array->dtype == type.dtype && SameElements(array->layout, view)) {
    const auto made = std::ranges::find(made_, array->buffer, &Array::buffer);
    if (made != made_.end() && made->layout.count() == view.count()) {
      result_buffers_[i] = array->buffer;
      made_.erase(made);
      return;
    }
  }
  result_buffers_[i] = sink_.NewBuffer(type.dtype, type.shape());
  if (view.count() > 0) sink_.Add(MapKernel(value, {result_buffers_[i], type.dtype, view}));
}

Array Lowering::Store(const Expr& value) {
  if (const Array* array = AsArray(value)) return *array;
  return Store(value, value.dtype(), Layout::Dense(value.shape(), PreferredOrder(value)));
}

Array Lowering::Store(const Expr& value, DType dtype, const Layout& dense_layout) {
  const Array array{sink_.NewBuffer(dtype, dense_layout.shape), dtype, dense_layout};
  if (dense_layout.count() > 0) sink_.Add(MapKernel(value, array));
  return made_.emplace_back(array);
}

Array Lowering::Reduce(Reduction reduction, const Expr& value, const Dims& axes) {
  const auto op = static_cast<Op>(static_cast<int>(Op::kReduceSum) + static_cast<int>(reduction));
  const bool grows = reduction == Reduction::kSum || reduction == Reduction::kProduct;
  const DType dtype = grows && !IsFloat(value.dtype()) ? kInt64 : ComputeType(value.dtype());
  DType accumulator = dtype == kBool ? kUInt8 : dtype;
  if (reduction == Reduction::kSum && IsFloat(dtype)) accumulator = kFloat64;

  const Dims inner_axes = value.shape().empty() ? Dims() : axes;
  Dims kept = value.shape();
  for (const int64_t axis : inner_axes) kept[static_cast<int>(axis)] = 1;
  const Layout layout = Layout::Dense(kept, PreferredOrder(value));
  if (ElementCount(value.shape()) == 0) return Store(kernel::IdentityOf(op, accumulator), dtype, layout);

  const Array result{sink_.NewBuffer(dtype, kept), dtype, layout};
  KernelWriter writer(value.shape(), inner_axes);
  const Id total = writer.Add(op, accumulator, writer.Add(Cast(value, accumulator).node()));
  sink_.Add(std::move(writer).Finish(Op::kStore, result, total));
  return made_.emplace_back(result);
}

Array Lowering::ScatterAdd(const Array& target, const Expr& offset, const Expr& value, const Dims& colliding_axes) {
  NNC_CHECK(target.dtype == ComputeType(target.dtype) && target.dtype != kBool);
  const Dims shape = BroadcastShapes(target.shape(), BroadcastShapes(offset.shape(), value.shape()));
  if (ElementCount(shape) == 0) return target;
  const Array result = NewVersion(target);
  KernelWriter writer(shape, colliding_axes);
  const Id value_id = writer.Add(value.node());
  const Id offset_id = writer.Add(Cast(offset, kInt64).node());
  sink_.Add(std::move(writer).Finish(Op::kStoreAdd, result, value_id, offset_id));
  return result;
}

Array Lowering::Overwrite(const Array& target, const Expr& value) {
  if (target.layout.count() == 0) return target;
  const Array result = NewVersion(target);
  sink_.Add(MapKernel(value, result));
  return result;
}

Array Lowering::NewVersion(const Array& target) {
  const Array result{sink_.NewVersion(target.buffer), target.dtype, target.layout};
  if (const auto made = std::ranges::find(made_, target.buffer, &Array::buffer); made != made_.end()) {
    made->buffer = result.buffer;
  }
  return result;
}

Array Lowering::Contract(LibraryCall call) {
  const bool is_empty = call.a.layout.count() == 0 || call.b.layout.count() == 0 || call.out.layout.count() == 0;
  if (is_empty || !sink_.Supports(call)) return ExpandContraction(*this, call);
  call.out.buffer = sink_.NewBuffer(call.out.dtype, call.out.shape());
  sink_.Add(call);
  return made_.emplace_back(call.out);
}

}  // namespace nnc::command
