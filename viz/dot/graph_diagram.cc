// A graph as written: a box for each node, and an arrow for each operand.

#include "absl/strings/str_cat.h"
#include "viz/dot/diagram.h"
#include "viz/dot/sketch.h"

namespace nnc::dot {

Diagram GraphDiagram(const record::Graph& graph, const DotOptions& options) {
  Sketch sketch(graph, options);
  std::vector<int> node_boxes;
  for (const record::Op& node : graph.ops) {
    const int group = sketch.GroupOf(node.scope, node.backward);
    const int box = node_boxes.emplace_back(sketch.AddOp(node_boxes.size(), group));
    for (const auto& [id, view] : node.operands) {
      const record::Value& value = graph.values[id];
      std::string label = value.is_number() ? "" : ToString(value.dtype, view.shape);
      if (sketch.full_detail() && !view.is_contiguous()) {
        absl::StrAppend(&label, "\nstrides ", ToString(view.strides));
      }
      const bool is_result = value.kind == record::Value::Kind::kResult;
      sketch.AddArrow(is_result ? node_boxes[value.producer] : sketch.Source(id, box), box, std::move(label));
    }
    for (int result = node.first_result; result < node.first_result + node.result_count; ++result) {
      sketch.CountBytes(box, graph.values[result].bytes());
      sketch.AddDestinations(result, box);
    }
  }
  // Inputs that no node reads, or that are handed straight on.
  for (int id = 0; id < std::ssize(graph.values); ++id) {
    if (graph.values[id].is_input()) sketch.AddDestinations(id, sketch.Source(id, kNone));
  }
  return std::move(sketch).Finish();
}

}  // namespace nnc::dot
