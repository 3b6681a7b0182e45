#include "viz/viewer/graph/model.h"

#include <algorithm>

#include "viz/analysis/timing.h"

namespace nnc::viewer {
namespace {

using Kind = Node::Kind;

// Of a larger kernel, the closed groups say how many of its ops they hold.
constexpr size_t kMaxOpsToOpen = 64;

}  // namespace

void GraphModel::Sync() {
  const bool is_new_tree = !tree_ || &tree_->index() != &state_.index() || static_cast<int>(tree_->shown()) != shown;
  if (is_new_tree) Rebuild();
  const bool is_new_selection = selection_version_ != state_.selection_version();
  selection_version_ = state_.selection_version();
  if (is_new_tree || is_new_selection) Follow(is_new_selection);
  if (!current_) return;
  // In a new graph other groups may be around the selection, and it must not vanish into one.
  if (is_new_tree && was_in_sight_) {
    OpenAround(current_.node);
    toggled_ = kNone;
  }
  was_in_sight_ = InSight(current_.node) == current_.node;
}

void GraphModel::Rebuild() {
  struct Owner {
    std::shared_ptr<const analysis::Index> index;
    Hierarchy tree;
  };
  const auto owner =
      std::make_shared<Owner>(state_.shared_index(), Hierarchy(state_.index(), static_cast<layout::Shown>(shown)));
  tree_ = {owner, &owner->tree};
  ++own_version_;
  toggled_ = kNone;
  seconds_key_.reset();
}

void GraphModel::Follow(bool reveal) {
  const Item item = state_.selection();
  if (const int needed = static_cast<int>(tree_->NeededFor(item)); reveal && needed > shown) {
    shown = needed;
    Rebuild();
  }
  current_ = {tree_->NodeOf(item)};
  if (!current_) return;
  if (item.kind == Item::Kind::kValue && tree_->ItemOf(current_.node) != item) current_.value = item.id;
  if (!reveal) return;
  ++reveal_version_;
  OpenAround(current_.node);
  if (item.kind == Item::Kind::kKernel && state_.selected_ops().size() <= kMaxOpsToOpen) {
    for (const int op : state_.selected_ops()) OpenAround(tree_->NodeOf(Item::Op(op)));
  }
  toggled_ = kNone;
}

void GraphModel::OpenAround(int node) {
  for (int outer = tree()[node].parent; outer > 0; outer = tree()[outer].parent) SetOpen(outer, true);
}

bool GraphModel::IsOpen(int id) const {
  const Node& node = tree()[id];
  if (node.kind == Kind::kRange || node.kind == Kind::kRest) {
    return flipped_.contains(tree_->Key(id)) == (node.kind == Kind::kRange);
  }
  return node.is_group() && state_.IsExpanded(node.id);
}

void GraphModel::SetOpen(int id, bool open) {
  const Node& node = tree()[id];
  if (!node.is_group() || IsOpen(id) == open) return;
  if (node.kind == Kind::kRange || node.kind == Kind::kRest) {
    if (flipped_.erase(tree_->Key(id)) == 0) flipped_.insert(tree_->Key(id));
    ++own_version_;
    if (node.kind == Kind::kRest && open && current_.node == id) Choose({id + 1}, false);
  } else {
    state_.SetExpanded(node.id, open);
  }
  // Whoever opens a repeat again wants to see all of it.
  if (const int second = node.kind == Kind::kRepeat ? tree()[id + 1].end : node.end;
      !open && second < node.end && tree()[second].kind == Kind::kRest) {
    flipped_.erase(tree_->Key(second));
  }
  toggled_ = id;
}

void GraphModel::CollapseAll() {
  flipped_.clear();
  state_.CollapseAll();
}

int GraphModel::InSight(int node) const {
  for (int outer = tree()[node].parent; outer > 0; outer = tree()[outer].parent) {
    if (!IsOpen(outer)) node = outer;
  }
  return node;
}

int GraphModel::FrameAround(int node) const {
  const int parent = tree()[node].parent;
  return parent != kNone && tree()[parent].kind == Kind::kRest ? tree()[parent].parent : parent;
}

void GraphModel::Choose(Spot spot, bool reveal) {
  const Item item = spot ? ItemAt(spot) : Item();
  // The State opens the groups around whatever is selected, and a wire's value may come from deep inside a closed one.
  std::vector<int> closed;
  for (int group = state_.index().GroupOf(item); group != kNone; group = state_.index().groups()[group].parent) {
    if (!state_.IsExpanded(group)) closed.push_back(group);
  }
  state_.Select(item);
  for (const int group : closed) state_.SetExpanded(group, false);
  selection_version_ = state_.selection_version();
  current_ = spot;
  reveal_version_ += reveal ? 1 : 0;
}

std::vector<double> GraphModel::AddUp(const std::vector<double>& by_op) const {
  const analysis::Index& index = tree_->index();
  std::vector<double> sums(tree_->nodes().size());
  for (int op = 0; op < std::ssize(by_op); ++op) {
    int node = tree_->NodeOf(Item::Op(op));
    if (node == kNone) node = tree_->NodeOf(Item::Op(index.graph().ops[op].forward));
    for (int group = index.GroupOf(Item::Op(op)); node == kNone; group = index.groups()[group].parent) {
      node = tree_->NodeOf(Item::Group(group));
    }
    sums[node] += by_op[op];
  }
  for (int node = std::ssize(sums) - 1; node > 0; --node) sums[tree()[node].parent] += sums[node];
  return sums;
}

const NodeMeasures& GraphModel::Seconds() {
  const std::pair key(state_.cursor(), state_.run().revision(analysis::Run::Track::kTimeline));
  if (std::exchange(seconds_key_, key) == key) return seconds_;
  const std::optional<analysis::TimeProfile> time = analysis::ProfileTime(state_.run(), state_.cursor());
  seconds_ = {};
  if (!time) return seconds_;
  const analysis::Index& index = tree_->index();
  std::vector<double> by_op = time->op_seconds;
  if (time->index.get() != &index) {
    // The step that was timed ran another graph.
    by_op.assign(index.graph().ops.size(), 0);
    for (int op = 0; op < std::ssize(by_op); ++op) {
      const Item timed = time->index->Find(Item::Kind::kOp, index.path(Item::Op(op)));
      if (timed) by_op[op] = time->op_seconds[timed.id];
    }
  }
  return seconds_ = {time->step, AddUp(by_op)};
}

}  // namespace nnc::viewer
