#include "viz/guard/evaluate.h"

#include <algorithm>
#include <map>
#include <queue>

#include "nnc/dynamic/apply.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/observer.h"
#include "nnc/dynamic/uninitialized.h"

namespace nnc::guard {
namespace {

// Visits each value that the wanted ones need, the latest first. It goes on to the operands of those for which `visit`
// returns true.
void WalkBack(const symbolic::Graph& graph, std::span<const int> wanted, const std::function<bool(int value)>& visit) {
  std::priority_queue<int> pending(wanted.begin(), wanted.end());
  while (!pending.empty()) {
    const int id = pending.top();
    while (!pending.empty() && pending.top() == id) pending.pop();
    if (!visit(id)) continue;
    const symbolic::Node& node = graph.nodes[graph.values[id].producer];
    for (const symbolic::Operand& operand : graph.OperandsOf(node)) pending.push(operand.value);
  }
}

struct Needed {
  Tensor tensor;
  bool is_computed = false;
  bool is_wanted = false;
  int last_reader = -1;
};

Tensor ViewOf(const Tensor& whole, Layout view) {
  view.offset += whole.layout().offset;
  return whole.AsStrided(view);
}

// A variable of its own that holds the tensor's elements as `layout` says.
Tensor CopyInto(const Layout& layout, const Tensor& tensor) {
  Tensor copy = Uninitialized(layout, tensor.options()).tensor;
  copy.CopyFrom(tensor);
  return copy;
}

Results Run(const symbolic::Graph& graph, const symbolic::Node& node, const std::map<int, Needed>& values) {
  const auto symbols = graph.OperandsOf(node);
  OperandList operands;
  for (const symbolic::Operand& operand : symbols) {
    const symbolic::Value& value = graph.values[operand.value];
    operands.push_back(value.is_number() ? Varying(value.number)
                                         : ViewOf(values.at(operand.value).tensor, operand.type.layout));
  }
  if (node.op->lower == nullptr) return {CopyInto(graph.values[node.first_result].layout, operands[0])};
  if (!node.op->updates_first_operand) return ApplyAll(*node.op, operands, node.attributes);
  const Tensor next = CopyInto(graph.values[symbols[0].value].layout, values.at(symbols[0].value).tensor);
  ApplyInPlace(*node.op, ViewOf(next, symbols[0].type.layout), operands[1]);
  return {next};
}

}  // namespace

std::vector<int> SourcesOf(const symbolic::Graph& graph, std::span<const int> wanted,
                           const std::function<bool(int value)>& is_known) {
  std::vector<int> sources;
  WalkBack(graph, wanted, [&](int value) {
    if (graph.values[value].is_number()) return false;
    const bool is_source = graph.values[value].is_input() || is_known(value);
    if (is_source) sources.push_back(value);
    return !is_source;
  });
  std::ranges::reverse(sources);
  return sources;
}

void Evaluate(const symbolic::Graph& graph, std::span<const int> wanted, const std::function<Tensor(int value)>& known,
              const std::function<void(int value, const Tensor&)>& visit) {
  const Unobserved unobserved;
  const NoGrad no_grad;
  const OnDevice on_device(graph.device);
  std::map<int, Needed> values;
  WalkBack(graph, wanted, [&](int id) {
    const symbolic::Value& value = graph.values[id];
    Needed& needed = values[id];
    if (value.is_number()) return false;
    if (const Tensor given = known(id); given.defined()) {
      needed.tensor = ViewOf(given, value.layout);
      return false;
    }
    if (value.is_input()) Fail("one of the step's inputs has been overwritten, and was too large to keep a copy of");
    for (const symbolic::Operand& operand : graph.OperandsOf(graph.nodes[value.producer])) {
      int& last_reader = values[operand.value].last_reader;
      last_reader = std::max(last_reader, value.producer);
    }
    return needed.is_computed = true;
  });
  for (const int id : wanted) values[id].is_wanted = true;

  for (auto& [id, needed] : values) {
    const symbolic::Value& value = graph.values[id];
    if (needed.is_computed && !needed.tensor.defined()) {
      const symbolic::Node& node = graph.nodes[value.producer];
      const ProvenanceGuard as_written(node.provenance);
      const Results results = Run(graph, node, values);
      for (int i = 0; i < node.result_count; ++i) {
        const auto result = values.find(node.first_result + i);
        if (result == values.end() || !result->second.is_computed) continue;
        result->second.tensor = ViewOf(results[i], graph.values[result->first].layout);
      }
      for (const symbolic::Operand& operand : graph.OperandsOf(node)) {
        if (Needed& read = values.at(operand.value); read.last_reader == value.producer) read.tensor = Tensor();
      }
    }
    if (needed.is_wanted) visit(id, value.is_number() ? FromValues({value.number}, {}, {value.dtype}) : needed.tensor);
    if (needed.last_reader < 0) needed.tensor = Tensor();
  }
}

}  // namespace nnc::guard
