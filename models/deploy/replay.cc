#include "models/deploy/replay.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/deploy/exportable_ops.h"
#include "nnc/core/spelling.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/arithmetic.h"

namespace nnc::deploy {
namespace {

using Source = Argument::Source;

// How many operands and outputs each result is.
std::vector<int> CountUses(const PortableGraph& graph) {
  std::vector<int> uses(graph.result_count);
  for (const int output : graph.outputs) ++uses[output];
  for (const Node& node : graph.nodes) {
    for (const Argument& argument : node.arguments) {
      if (argument.source == Source::kResult) ++uses[argument.index];
    }
  }
  return uses;
}

// `values` holds the whole value that each operand is a view of. A write changes the first one if `may_overwrite`.
Results Run(const Node& node, OperandList values, int64_t batch, bool may_overwrite) {
  if (node.op->updates_first_operand && !may_overwrite && !values.empty() && values[0].defined()) {
    values[0] = values[0].Clone();
  }
  OperandList operands;
  for (const Argument& argument : node.arguments) {
    const Tensor& value = values[operands.size()];
    operands.push_back(value.defined() ? value.AsStrided(argument.ViewAt(batch)) : Operand(argument.NumberAt(batch)));
  }
  const auto attributes = At<command::Attributes>(node.attributes, batch);
  CheckApplication(*node.op, operands, attributes);

  Results results;
  if (node.op->updates_first_operand) {
    operands[0].CopyFrom(operands[1]);
    results.push_back(values[0]);
  } else {
    results = ApplyAll(*node.op, operands, attributes);
  }
  if (results.size() != std::ssize(node.results)) {
    Fail(absl::StrCat(node.op->name, " has ", results.size(), " results, not ", node.results.size()));
  }
  // The graph's views hold even if the op has come to prefer another layout since the file was written.
  for (int i = 0; i < results.size(); ++i) {
    results[i] = Conform(results[i], node.results[i].dtype, node.results[i].At(batch), node.op->name);
  }
  return results;
}

class Folder {
 public:
  explicit Folder(BoundGraph& bound) : graph_(bound.graph), tensors_(bound.tensors) {}

  void ComputeConstants() {
    std::vector<bool> is_output(graph_.result_count);
    for (const int output : graph_.outputs) is_output[output] = true;
    std::vector<int> tensor_of(graph_.result_count, -1);
    for (Node& node : std::exchange(graph_.nodes, {})) {
      for (Argument& argument : node.arguments) {
        if (argument.source != Source::kResult || tensor_of[argument.index] < 0) continue;
        argument.source = Source::kTensor;
        argument.index = tensor_of[argument.index];
      }
      const auto own = is_output.begin() + node.first_result;
      if (!IsConstant(node) || std::count(own, own + std::ssize(node.results), true) > 0) {
        graph_.nodes.push_back(std::move(node));
        continue;
      }
      OperandList values;
      for (const Argument& argument : node.arguments) {
        values.push_back(argument.source == Source::kTensor ? tensors_[argument.index] : Tensor());
      }
      int next = node.first_result;
      for (const Tensor& result : Run(node, values, 2, /*may_overwrite=*/false)) tensor_of[next++] = Add(result).index;
    }
  }

  void FoldBatchNorms() {
    const std::vector<int> uses = CountUses(graph_);
    std::vector<int> producer(graph_.result_count, -1);
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (node.op->name == "batch_norm_inference" && node.arguments[0].source == Source::kResult) {
        const int x = node.arguments[0].index;
        if (uses[x] == 1 && producer[x] >= 0 && TryFold(graph_.nodes[producer[x]], node)) continue;
      }
      producer[node.first_result] = static_cast<int>(graph_.nodes.size());
      graph_.nodes.push_back(std::move(node));
    }
  }

  void LayOutFilters() {
    for (Node& node : graph_.nodes) {
      if (node.op->name != "conv2d" || !IsConstant(node.arguments[1])) continue;
      node.arguments[1] = Add(ValueOf(node.arguments[1]).Contiguous(MemoryFormat::kChannelsLast));
    }
  }

  void DropUnusedTensors() {
    const std::vector<Tensor> all = std::exchange(tensors_, std::vector<Tensor>(tensors_.size()));
    for (const Node& node : graph_.nodes) {
      for (const Argument& argument : node.arguments) {
        if (argument.source == Source::kTensor) tensors_[argument.index] = all[argument.index];
      }
    }
  }

 private:
  static bool IsConstant(const Argument& argument) {
    return (argument.source == Source::kTensor || argument.source == Source::kNumber) && !argument.depends_on_batch();
  }
  static bool IsConstant(const Node& node) {
    return std::ranges::all_of(node.arguments, [](const Argument& argument) { return IsConstant(argument); }) &&
           std::ranges::all_of(node.attributes, [](const Affine& attribute) { return attribute.per_batch == 0; });
  }

  Tensor ValueOf(const Argument& constant) const {
    if (constant.source == Source::kNumber) return Operand(constant.number);
    return tensors_[constant.index].AsStrided(constant.ViewAt(2));
  }

  Argument Add(const Tensor& view) {
    tensors_.push_back(view);
    return Argument::Of(Source::kTensor, static_cast<int>(tensors_.size()) - 1, view.layout());
  }

  // `norm` is (x - mean) * scale + bias, where x is all of the result of `layer`.
  bool TryFold(Node& layer, const Node& norm) {
    const ValueType& type = layer.results[0];
    const bool is_conv = layer.op->name == "conv2d";
    if (!is_conv && (layer.op->name != "matmul" || type.shape.size() != 2)) return false;
    // Folded weights of 16 bits would round too much.
    if (ComputeType(type.dtype) != type.dtype) return false;
    for (const int64_t batch : {2, 3}) {
      if (!SameElements(norm.arguments[0].ViewAt(batch), type.At(batch))) return false;
    }
    for (const Argument& argument : std::span(layer.arguments).subspan(1)) {
      if (!IsConstant(argument)) return false;
    }
    const int64_t channels = type.shape[1].fixed;
    const Dims per_channel = is_conv ? Dims{channels, 1, 1} : Dims{channels};
    std::vector<Tensor> terms;
    for (const Argument& argument : std::span(norm.arguments).subspan(1)) {
      if (!IsConstant(argument)) return false;
      const Tensor term = ValueOf(argument);
      if (!term.is_number() && (term.shape() != per_channel || term.dtype() != type.dtype)) return false;
      terms.push_back(term.is_number() ? term : term.View({channels}));
    }
    const Tensor& mean = terms[0];
    const Tensor& scale = terms[1];
    const Tensor bias = layer.arguments.size() > 2 ? ValueOf(layer.arguments[2]) : Operand(0);
    const Dims along_outputs = is_conv                          ? Dims{channels, 1, 1, 1}
                               : layer.attributes[1].fixed != 0 ? Dims{channels, 1}
                                                                : Dims{channels};
    layer.arguments = {layer.arguments[0], Add(ValueOf(layer.arguments[1]) * scale.View(along_outputs)),
                       Add((bias - mean) * scale + terms[2])};
    layer.results = norm.results;
    layer.first_result = norm.first_result;
    return true;
  }

  PortableGraph& graph_;
  std::vector<Tensor>& tensors_;
};

}  // namespace

Tensor Conform(const Tensor& tensor, DType dtype, const Layout& layout, std::string_view what) {
  if (tensor.dtype() != dtype || tensor.shape() != layout.shape) {
    Fail(absl::StrCat(what, ": expected ", ToString(dtype, layout.shape), ", not ",
                      ToString(tensor.dtype(), tensor.shape())));
  }
  return SameElements(tensor.layout(), layout) ? tensor : CopyAs(tensor, dtype, layout.order());
}

BoundGraph::BoundGraph(PortableGraph graph, const TensorMap& named) : graph(std::move(graph)) {
  const NoGrad no_grad;
  for (const auto& [name, type] : this->graph.tensors) {
    const auto found = named.find(name);
    if (found == named.end()) Fail("there is no tensor named " + Quoted(name));
    tensors.push_back(Conform(found->second, type.dtype, type.At(2), Quoted(name)));
  }
}

std::vector<Tensor> BoundGraph::Replay(std::span<const Tensor> inputs, int64_t batch,
                                       const std::stop_token& stop) const {
  const NoGrad no_grad;
  if (inputs.size() != graph.inputs.size()) Fail(absl::StrCat("the graph takes ", graph.inputs.size(), " inputs"));
  const OnDevice on_device(inputs[0].device());
  std::vector<Tensor> conformed;
  for (size_t i = 0; i < inputs.size(); ++i) {
    conformed.push_back(Conform(inputs[i], graph.inputs[i].dtype, graph.inputs[i].At(batch), "input"));
  }

  std::vector<Tensor> results(graph.result_count);
  std::vector<int> uses_left = CountUses(graph);
  const std::array<const std::vector<Tensor>*, 3> sources = {&conformed, &tensors, &results};
  for (const Node& node : graph.nodes) {
    CheckNotStopped(stop);
    OperandList values;
    bool may_overwrite = false;
    for (const Argument& argument : node.arguments) {
      const bool is_number = argument.source == Source::kNumber;
      values.push_back(is_number ? Tensor() : (*sources[static_cast<int>(argument.source)])[argument.index]);
      if (argument.source != Source::kResult || --uses_left[argument.index] > 0) continue;
      results[argument.index] = Tensor();
      may_overwrite |= values.size() == 1;
    }
    int next = node.first_result;
    for (Tensor& result : Run(node, std::move(values), batch, may_overwrite)) results[next++] = std::move(result);
  }
  std::vector<Tensor> outputs;
  for (const int output : graph.outputs) outputs.push_back(results[output]);
  return outputs;
}

void BoundGraph::Fold() {
  const NoGrad no_grad;
  Folder folder(*this);
  folder.ComputeConstants();
  folder.FoldBatchNorms();
  folder.LayOutFilters();
  folder.DropUnusedTensors();
}

std::vector<command::TensorType> TypesAt(const std::vector<ValueType>& types, int64_t batch) {
  std::vector<command::TensorType> concrete;
  for (const ValueType& type : types) concrete.push_back({.dtype = type.dtype, .layout = type.At(batch)});
  return concrete;
}

}  // namespace nnc::deploy
