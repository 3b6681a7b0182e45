// A diagram in the making: how the nodes, values and scopes of a graph look, whether as written or in a plan.

#ifndef VIZ_DOT_SKETCH_H_
#define VIZ_DOT_SKETCH_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "viz/dot/diagram.h"

namespace nnc::dot {

class Sketch {
 public:
  Sketch(const record::Graph& graph, const DotOptions& options);

  // Gradients get a tree of scopes of their own. Sharing the forward ones would stretch each over the whole picture.
  int GroupOf(int scope, bool backward);
  int AddGroup(Group::Kind kind, int parent, std::string label, std::string tooltip);

  // These return the box's index.
  int Add(Box box);
  int AddOp(int node, int group);
  // The box of an input or a number, added on first use. What belongs to a layer goes beside `reader`.
  int Source(int id, int reader);

  // Draws what becomes of a result that the box `holder` holds: an output, or the new contents of an input.
  void AddDestinations(int id, int holder);
  void AddArrow(int from, int to, std::string label);
  // Counts towards the box's measure, if that is memory.
  void CountBytes(int index, int64_t bytes);

  Box& box(int index) { return diagram_.boxes[index]; }
  bool full_detail() const { return options_.detail == DotOptions::Detail::kFull; }
  Diagram Finish() && { return std::move(diagram_); }

 private:
  std::string NameOf(int value, std::string_view unnamed) const;

  const record::Graph& graph_;
  const DotOptions& options_;
  Diagram diagram_;
  absl::flat_hash_map<std::pair<int, bool>, int> scope_groups_;
  std::vector<bool> after_backward_;  // By node.
  // By value.
  std::vector<int> source_boxes_;
  std::vector<bool> is_output_;
  std::vector<bool> is_state_;
  std::vector<std::vector<int>> updated_inputs_;
};

}  // namespace nnc::dot

#endif  // VIZ_DOT_SKETCH_H_
