#include "nnc/dynamic/tape_graph.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "nnc/dynamic/internal/variable.h"

namespace nnc {
namespace {

using internal::Slot;
using Kind = symbolic::Value::Kind;

class TapeReader {
 public:
  symbolic::Graph Read(const std::vector<Tensor>& results) && {
    std::vector<Slot*> roots;
    for (const Tensor& result : results) {
      graph_.device = result.device();
      if (Slot* slot = internal::View::Of(result).slot()) roots.push_back(slot);
    }
    for (const internal::Ref<internal::TapeNode>& node : internal::History(roots)) AddNode(*node);
    for (const Slot* root : roots) {
      const int value = ValueOf(*root);
      if (std::ranges::find(graph_.outputs, value) == graph_.outputs.end()) graph_.outputs.push_back(value);
    }
    return std::move(graph_);
  }

 private:
  int ValueOf(const Slot& slot) {
    const auto [entry, is_new] = value_of_.try_emplace(&slot, graph_.values.size());
    const Kind kind = slot.parameter() != nullptr ? Kind::kParameter : Kind::kInput;
    if (is_new) graph_.AddValue({.kind = kind, .dtype = slot.dtype, .layout = slot.layout, .name = slot.name});
    return entry->second;
  }

  int ValueOf(const internal::Edge& edge) {
    if (edge.slot) return ValueOf(*edge.slot);
    return graph_.AddValue({.kind = edge.type.is_number ? Kind::kConstant : Kind::kInput,
                            .dtype = edge.type.dtype,
                            .layout = Layout::Contiguous(edge.type.shape()),
                            .number = edge.number});
  }

  void AddNode(const internal::TapeNode& node) {
    const int id = static_cast<int>(graph_.nodes.size());
    const int first_operand = static_cast<int>(graph_.operands.size());
    for (const internal::Edge& edge : node.inputs) graph_.operands.push_back({ValueOf(edge), edge.type});
    graph_.nodes.push_back({.op = node.op,
                            .attributes = node.attributes,
                            .first_operand = first_operand,
                            .operand_count = static_cast<int>(node.inputs.size()),
                            .first_result = static_cast<int>(graph_.values.size()),
                            .result_count = static_cast<int>(node.results.size()),
                            .provenance = node.provenance});
    for (const internal::TapeResult& result : node.results) {
      const int value =
          graph_.AddValue({.kind = Kind::kResult, .dtype = result.dtype, .producer = id, .layout = result.layout});
      if (result.slot == nullptr) continue;
      value_of_[result.slot] = value;
      graph_.values[value].name = result.slot->name;
    }
  }

  symbolic::Graph graph_;
  absl::flat_hash_map<const Slot*, int> value_of_;
};

}  // namespace

symbolic::Graph TapeGraph(const std::vector<Tensor>& results) { return TapeReader().Read(results); }

}  // namespace nnc
