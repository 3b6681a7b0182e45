#include "viz/guard/check.h"

#include <limits>

#include "nnc/command/lowering.h"
#include "nnc/dynamic/apply.h"

namespace nnc::guard {
namespace {

using command::Expr;
using command::Lowering;

constexpr std::string_view kLargestName = "largest_magnitude";

// Of all its operands' elements; NaN if one of them is.
constexpr command::OpDef kLargest = {
    .name = kLargestName,
    .infer = [](command::Inference& in) { in.AddResult(kFloat64, Layout::Contiguous({})); },
    .lower =
        [](Lowering& l) {
          Expr largest = Cast(Expr(0), kFloat64);
          for (int i = 0; i < l.input_count(); ++i) {
            Dims axes;
            for (int axis = 0; axis < l.Input(i).shape().size(); ++axis) axes.push_back(axis);
            const Expr magnitude = Abs(l.Input(i));
            largest =
                Max(largest, axes.empty() ? magnitude : l.Reduce(command::Reduction::kMax, magnitude, axes).View({}));
          }
          l.SetResult(0, largest);
        },
};

// (magnitude, serial)
constexpr command::OpDef kCheck = {
    .name = kCheckName,
    .infer = [](command::Inference& in) { in.AddResult(kInt64, Layout::Contiguous({})); },
    .lower =
        [](Lowering& l) {
          const Expr is_finite = l.Input(0) < std::numeric_limits<double>::infinity();
          l.SetResult(0, CheckIndex(Where(is_finite, 0, Cast(l.Input(1), kInt64)), 1));
        },
};

// The order of the elements does not matter, and one axis makes the simplest kernel.
Tensor InMemoryOrder(const Tensor& tensor) {
  const Layout& layout = tensor.layout();
  return layout.rank() > 1 && layout.is_dense() ? tensor.AsStrided({{layout.count()}, {1}, layout.offset}) : tensor;
}

}  // namespace

Tensor CheckFinite(std::span<const Tensor> tensors, int64_t serial) {
  OperandList operands;
  for (const Tensor& tensor : tensors) {
    if (operands.size() == command::kMaxOperands) operands = {ApplyAll(kLargest, operands)[0]};
    if (tensor.count() > 0) operands.push_back(InMemoryOrder(tensor));
  }
  if (operands.empty()) return {};
  return ApplyAll(kCheck, OperandList{ApplyAll(kLargest, operands)[0], Varying(serial)})[0];
}

bool IsPartOfCheck(const symbolic::Node& node) { return node.op->name == kLargestName || node.op->name == kCheckName; }

std::vector<int> CheckedValues(const symbolic::Graph& graph) {
  std::vector<int> checked;
  for (const symbolic::Node& node : graph.nodes) {
    if (node.op->name != kLargestName) continue;
    for (const symbolic::Operand& operand : graph.OperandsOf(node)) {
      const int producer = graph.values[operand.value].producer;
      if (producer < 0 || !IsPartOfCheck(graph.nodes[producer])) checked.push_back(operand.value);
    }
  }
  return checked;
}

}  // namespace nnc::guard
