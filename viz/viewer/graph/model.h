// What the Graph and the Outline share beyond the State: the tree that they show, which of its ranges are open, and
// the node at which the selection stands.

#ifndef VIZ_VIEWER_GRAPH_MODEL_H_
#define VIZ_VIEWER_GRAPH_MODEL_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "viz/layout/hierarchy.h"
#include "viz/viewer/state.h"

namespace nnc::viewer {

using layout::Hierarchy;
using layout::Node;
using record::kNone;

// A node, or a value at it: one of its chips, or what leaves it along a wire.
struct Spot {
  explicit operator bool() const { return node != kNone; }
  friend bool operator==(const Spot&, const Spot&) = default;

  int node = kNone;
  int value = kNone;
};

// A number for each node, which is NaN where it is not known.
struct NodeMeasures {
  std::optional<int64_t> step;  // If they were sampled.
  std::vector<double> nodes;
};

class GraphModel {
 public:
  explicit GraphModel(State& state) : state_(state) {}

  State& state() const { return state_; }

  // Catches up with the State, and brings a selection that was made elsewhere into the open. Cheap if nothing changed.
  void Sync();

  const Hierarchy& tree() const { return *tree_; }
  // It keeps its index alive.
  const std::shared_ptr<const Hierarchy>& shared_tree() const { return tree_; }
  // A layout::Shown, for the next Sync.
  int shown = 0;

  bool IsOpen(int id) const;
  void SetOpen(int id, bool open);
  void CollapseAll();
  // Changes with the tree, and whenever a node opens or closes.
  int64_t version() const { return own_version_ + state_.expansion_version(); }
  // The node that SetOpen was last called for, once.
  int TakeToggled() { return std::exchange(toggled_, kNone); }

  // Where the selection stands. It may be inside a closed group.
  Spot current() const { return current_; }
  // The outermost closed group around a node, or else the node.
  int InSight(int node) const;
  // The group around a node, but never a rest.
  int FrameAround(int node) const;
  Item ItemAt(Spot spot) const { return spot.value != kNone ? Item::Value(spot.value) : tree_->ItemOf(spot.node); }
  // Selects it and opens nothing. With `reveal`, the Graph brings it into view.
  void Choose(Spot spot, bool reveal);
  // Changes whenever the Graph should bring the selection into view.
  int reveal_version() const { return reveal_version_; }

  // Adds up a number for each op. An op that is not shown counts for its forward op, or else for its scope.
  std::vector<double> AddUp(const std::vector<double>& by_op) const;
  // Empty until a step has been timed.
  const NodeMeasures& Seconds();

 private:
  void Rebuild();
  void Follow(bool reveal);
  void OpenAround(int node);

  State& state_;
  std::shared_ptr<const Hierarchy> tree_;
  // By key: the ranges that are open and the rests that are closed.
  std::set<std::string> flipped_;
  int64_t own_version_ = 0;
  int toggled_ = kNone;
  Spot current_;
  int selection_version_ = kNone;
  int reveal_version_ = 0;
  NodeMeasures seconds_;
  std::optional<std::pair<int64_t, int64_t>> seconds_key_;
  bool was_in_sight_ = false;  // The selection, when the graph last had it.
};

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_GRAPH_MODEL_H_
