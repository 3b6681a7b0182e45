#include "models/deploy/tracing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/deploy/exportable_ops.h"
#include "models/deploy/replay.h"
#include "nnc/dynamic/basic_ops.h"

namespace nnc::deploy {
namespace {

using Source = Argument::Source;

// The graph is fitted to batches of 2 and 3, and must then match these. A trace computes nothing, so they cost little.
constexpr std::array<int64_t, 14> kCheckedBatches = {3, 4, 5, 6, 7, 8, 16, 32, 64, 128, 256, 1000, 4096, 65537};

[[noreturn]] void Refuse(std::string_view cause, Location where) {
  throw Error(absl::StrCat("export: ", cause), where.line() != 0 ? where : CurrentProvenance().where);
}

// Of one batch size.
struct Trace {
  PortableGraph graph;
  std::vector<Location> lines;  // By node.
};

// Gives each tensor that a trace captures its name in the file.
class Namer {
 public:
  explicit Namer(const TensorMap& state) {
    for (const auto& entry : state) {
      if (entry.second.count() > 0) state_.emplace(VariableAddress(entry.second), &entry);
    }
  }

  PortableGraph::Stored Name(const Tensor& whole) {
    if (const auto found = state_.find(VariableAddress(whole)); found != state_.end()) {
      const auto& [name, tensor] = *found->second;
      if (tensor.count() != whole.count() || !tensor.layout().is_dense()) {
        Refuse(name + " is part of a larger tensor; give the module a Clone of it", {});
      }
      return {name, ValueType::Of(tensor.dtype(), tensor.layout())};
    }
    // By value, since one that the function makes from the host's data is new in each trace.
    const Tensor host = whole.To(Device::Cpu());
    std::string key = ToString(host.dtype(), host.shape()) + ToString(host.layout().strides);
    key.append(static_cast<const char*>(host.data<void>()), host.count() * SizeOf(host.dtype()));
    const auto [known, is_new] = names_.try_emplace(std::move(key), absl::StrCat(kConstantPrefix, names_.size()));
    if (is_new) constants[known->second] = whole;
    return {known->second, ValueType::Of(whole.dtype(), whole.layout())};
  }

  bool IsState(const Tensor& whole) const { return state_.contains(VariableAddress(whole)); }

  TensorMap constants;

 private:
  std::map<const void*, const TensorMap::value_type*> state_;
  std::map<std::string, std::string> names_;
};

class Tracer {
 public:
  Tracer(const std::vector<ValueType>& inputs, const TensorMap& state, Device device)
      : inputs_(inputs), device_(device), namer_(state) {}

  const TensorMap& constants() const { return namer_.constants; }

  Recording RecordAt(int64_t batch, const TensorFunction& function) const {
    return Record(TypesAt(inputs_, batch), device_, function);
  }

  Trace Convert(const Recording& recording) {
    const symbolic::Graph& graph = recording.graph;
    if (graph.outputs.empty()) Refuse("the model has no output", {});
    CheckOps(graph);
    Trace trace = {{.inputs = inputs_}};
    std::vector<Argument> values;
    for (const symbolic::Value& value : graph.values) {
      if (value.is_number()) {
        values.push_back({.number = value.number});
      } else if (values.size() < inputs_.size()) {
        values.push_back({Source::kInput, static_cast<int>(values.size())});
      } else if (value.is_input()) {
        values.push_back({Source::kTensor, static_cast<int>(trace.graph.tensors.size())});
        trace.graph.tensors.push_back(namer_.Name(recording.captured[values.back().index]));
      } else {
        values.push_back({Source::kResult, trace.graph.result_count++});
      }
    }
    for (const symbolic::Update& update : graph.updates) {
      if (values[update.input].source != Source::kTensor) continue;
      CheckIsTemporary(recording.captured[values[update.input].index], graph, update);
    }
    for (const symbolic::Node& from : graph.nodes) {
      Node node = {
          .op = from.op, .attributes = Fixed(from.attributes), .first_result = values[from.first_result].index};
      for (const symbolic::Operand& operand : graph.OperandsOf(from)) {
        const Argument& value = values[operand.value];
        const bool is_number = value.source == Source::kNumber;
        node.arguments.push_back(is_number ? value : Argument::Of(value.source, value.index, operand.type.layout));
      }
      for (const symbolic::Value& result : std::span(graph.values).subspan(from.first_result, from.result_count)) {
        node.results.push_back(ValueType::Of(result.dtype, result.layout));
      }
      trace.graph.nodes.push_back(std::move(node));
      trace.lines.push_back(from.provenance.where);
    }
    for (const int output : graph.outputs) trace.graph.outputs.push_back(values[output].index);
    return trace;
  }

 private:
  static void CheckOps(const symbolic::Graph& graph) {
    const std::set<std::string_view> draws = {"dropout_mask", "multinomial", "multinomial_keys",
                                              "normal",       "randint",     "uniform"};
    for (const symbolic::Node& node : graph.nodes) {
      if (FindExportableOp(node.op->name) == node.op) continue;
      Refuse(draws.contains(node.op->name)
                 ? "the model draws random numbers in inference mode; take them as an input"
                 : absl::StrCat("the op ", node.op->name, " is not exportable; see RegisterExportableOp"),
             node.provenance.where);
    }
  }

  // A tensor that is written may be one that the function has just made, but not one that a second trace meets again.
  void CheckIsTemporary(const Tensor& written, const symbolic::Graph& graph, const symbolic::Update& update) {
    if (!namer_.IsState(written) && written_.try_emplace(VariableAddress(written), written).second) return;
    const auto& name = graph.values[update.input].name;
    Refuse(absl::StrCat("the model writes to ", name ? *name : "a tensor that outlasts the call",
                        " in inference mode; take state as an input and give it back as an output"),
           graph.nodes[graph.values[update.value].producer].provenance.where);
  }

  const std::vector<ValueType>& inputs_;
  Device device_;
  Namer namer_;
  std::map<const void*, Tensor> written_;
};

// Calls `fit` on each pair of items. Lists that differ in length are left for FirstDifference to find.
template <typename T, typename FitItem>
void FitEach(std::vector<T>& at_two, const std::vector<T>& at_three, FitItem fit) {
  for (size_t i = 0; i < std::min(at_two.size(), at_three.size()); ++i) fit(at_two[i], at_three[i]);
}

void FitAffine(Affine& at_two, const Affine& at_three) {
  const auto is_moderate = [](int64_t value) { return value >= -kMaxElements && value <= kMaxElements; };
  if (!is_moderate(at_two.fixed) || !is_moderate(at_three.fixed)) return;
  const int64_t slope = at_three.fixed - at_two.fixed;
  at_two = {slope, at_two.fixed - 2 * slope};
}

void FitArgument(Argument& at_two, const Argument& at_three) {
  FitEach(at_two.shape, at_three.shape, FitAffine);
  FitEach(at_two.strides, at_three.strides, FitAffine);
  FitAffine(at_two.offset, at_three.offset);
  if (at_two.number == at_three.number) return;
  if (IsInteger(at_two.number.dtype())) {
    Affine number = {0, at_two.number.AsInt()};
    FitAffine(number, {0, at_three.number.AsInt()});
    at_two.number = number.fixed;
    at_two.number_per_batch = number.per_batch;
  } else if (const double slope = at_three.number.AsDouble() - at_two.number.AsDouble();
             IsFloat(at_two.number.dtype()) && std::isfinite(slope)) {
    at_two.number = at_two.number.AsDouble() - 2 * slope;
    at_two.number_per_batch = slope;
  }
}

void FitNode(Node& at_two, const Node& at_three) {
  FitEach(at_two.attributes, at_three.attributes, FitAffine);
  FitEach(at_two.arguments, at_three.arguments, FitArgument);
  FitEach(at_two.results, at_three.results,
          [](ValueType& a, const ValueType& b) { FitEach(a.shape, b.shape, FitAffine); });
}

bool SameNumber(const Argument& fitted, Number traced, int64_t batch) {
  const Number number = fitted.NumberAt(batch);
  if (number == traced) return true;
  // The fit rounds otherwise than the model's own formula does.
  const double slope = fitted.number_per_batch.AsDouble();
  const double size = std::abs(slope * static_cast<double>(batch)) + std::abs(fitted.number.AsDouble());
  return IsFloat(number.dtype()) && IsFloat(traced.dtype()) && slope != 0 &&
         std::abs(number.AsDouble() - traced.AsDouble()) <= 1e-9 * size;
}

// The first of the trace's nodes that the fitted graph does not give at this batch size.
std::optional<size_t> FirstDifference(const PortableGraph& fitted, const PortableGraph& traced, int64_t batch) {
  const auto same_argument = [&](const Argument& a, const Argument& b) {
    return a.source == b.source && a.index == b.index && SameElements(a.ViewAt(batch), b.ViewAt(batch)) &&
           SameNumber(a, b.number, batch) &&
           (a.source != Source::kTensor || fitted.tensors[a.index].name == traced.tensors[b.index].name);
  };
  const auto same_type = [&](const ValueType& a, const ValueType& b) {
    return a.dtype == b.dtype && At(a.shape, batch) == At(b.shape, batch) && SameElements(a.At(batch), b.At(batch));
  };
  for (size_t i = 0; i < std::min(fitted.nodes.size(), traced.nodes.size()); ++i) {
    const Node& a = fitted.nodes[i];
    const Node& b = traced.nodes[i];
    if (a.op != b.op || At<command::Attributes>(a.attributes, batch) != At<command::Attributes>(b.attributes, batch) ||
        !std::ranges::equal(a.arguments, b.arguments, same_argument) ||
        !std::ranges::equal(a.results, b.results, same_type)) {
      return i;
    }
  }
  // The last nodes make the outputs.
  return fitted.outputs == traced.outputs ? std::nullopt : std::optional(traced.nodes.size() - 1);
}

// Where the model differs from the general graph at a batch of 0 or 1.
std::optional<Graphs::Special> TraceSpecial(Tracer& tracer, const TensorFunction& function,
                                            const PortableGraph& general, int64_t batch) {
  std::optional<Trace> trace;
  std::string refusal;
  std::optional<Recording> recording;
  try {
    recording = tracer.RecordAt(batch, function);
  } catch (const Error& error) {
    refusal = error.cause().substr(0, error.cause().find('\n'));
  }
  if (recording) trace = tracer.Convert(*recording);

  // Empty outputs need no weights, and are right even if the model itself cannot take an empty batch.
  const std::vector<ValueType> outputs = (trace ? trace->graph : general).OutputTypes();
  const auto is_empty = [&](const ValueType& type) {
    const Dims shape = At(type.shape, batch);
    return !shape.empty() && std::ranges::min(shape) == 0;
  };
  if (batch == 0 && std::ranges::all_of(outputs, is_empty)) {
    const auto make_empties = [&](const std::vector<Tensor>& /*inputs*/) {
      std::vector<Tensor> empties;
      for (const ValueType& type : outputs) empties.push_back(Zeros(At(type.shape, batch), {type.dtype}));
      return empties;
    };
    return tracer.Convert(tracer.RecordAt(batch, make_empties)).graph;
  }
  if (!trace) return refusal;
  if (FirstDifference(general, trace->graph, batch)) return std::move(trace->graph);
  return std::nullopt;
}

}  // namespace

Traced TraceEveryBatch(const TensorFunction& function, const std::vector<ValueType>& inputs, const TensorMap& state,
                       Device device) {
  Tracer tracer(inputs, state, device);
  const auto trace_at = [&](int64_t batch) {
    Recording recording;
    try {
      recording = tracer.RecordAt(batch, function);
    } catch (const Error& error) {
      Refuse(absl::StrCat("with a batch of ", batch, ": ", error.cause()), error.where());
    }
    return tracer.Convert(recording);
  };
  Graphs graphs = {trace_at(2).graph};
  for (const int64_t batch : kCheckedBatches) {
    const Trace trace = trace_at(batch);
    if (batch == 3) FitEach(graphs.general.nodes, trace.graph.nodes, FitNode);
    if (const std::optional<size_t> node = FirstDifference(graphs.general, trace.graph, batch)) {
      Refuse(absl::StrCat("with a batch of ", batch, " the model does something else at this ",
                          trace.graph.nodes[*node].op->name, " than with a batch of 2; only sizes and numbers may ",
                          "depend on the batch size, and only as a * batch + b"),
             trace.lines[*node]);
    }
  }
  for (const int64_t batch : {0, 1}) {
    if (auto special = TraceSpecial(tracer, function, graphs.general, batch))
      graphs.special[batch] = *std::move(special);
  }

  TensorMap constants;
  for (const auto& [batch, graph] : graphs.All()) {
    for (const auto& [name, type] : graph->tensors) {
      if (!state.contains(name)) constants[name] = tracer.constants().at(name);
    }
  }
  return {std::move(graphs), std::move(constants)};
}

}  // namespace nnc::deploy
