#include "viz/layout/hierarchy.h"

#include <algorithm>
#include <climits>
#include <utility>

#include "absl/strings/str_cat.h"

namespace nnc::layout {
namespace {

using analysis::Phase;
using Kind = Node::Kind;

// Ranges hold 100 children, or 100 such ranges, and so on, which makes their bounds round numbers.
constexpr int kRangeFactor = 100;

}  // namespace

// A child of a group, before ranges are made.
struct Hierarchy::Entry {
  int time;  // Its first op; an input's first reader, an output's producer.
  Kind kind;
  int id;
};

Hierarchy::Hierarchy(const analysis::Index& index, Shown shown)
    : index_(index),
      shown_(shown),
      node_of_op_(index.graph().ops.size(), kNone),
      node_of_input_(index.graph().values.size(), kNone),
      node_of_group_(index.groups().size(), kNone),
      sole_op_(index.groups().size(), kNone) {
  FindNeeds();
  const std::vector<std::vector<Entry>> entries = ListEntries();
  nodes_.emplace_back();
  node_of_group_[0] = 0;
  AddChildren(0, 0, 0, entries[0].size(), entries);
  AddUp();

  const record::Graph& graph = index.graph();
  for (int id = 0; id < std::ssize(nodes_); ++id) {
    const auto link = [&](int value) {
      if (const int from = NodeOf(Item::Value(value)); from != kNone) edges_.push_back({from, id, value});
    };
    if (nodes_[id].kind == Kind::kOutput) link(nodes_[id].id);
    if (nodes_[id].kind != Kind::kOp) continue;
    for (const record::Operand& operand : graph.ops[nodes_[id].id].operands) {
      if (!IsChip(nodes_[id].id, operand.value)) link(operand.value);
    }
  }
}

void Hierarchy::FindNeeds() {
  const record::Graph& graph = index_.graph();
  // What each value is for. The least of its uses counts, and kUnused for none.
  constexpr auto kUnused = static_cast<Shown>(UINT8_MAX);
  std::vector<Shown> uses(graph.values.size(), kUnused);
  for (const record::Update& update : graph.updates) uses[update.value] = Shown::kUpdates;
  for (const int output : graph.outputs) uses[output] = Shown::kForward;
  if (graph.loss != kNone) uses[graph.loss] = Shown::kForward;

  needs_.resize(graph.ops.size());
  for (int id = std::ssize(graph.ops) - 1; id >= 0; --id) {
    const record::Op& op = graph.ops[id];
    Shown use = kUnused;
    for (int i = 0; i < op.result_count; ++i) use = std::min(use, uses[op.first_result + i]);
    const Phase phase = index_.phase(id);
    if (phase == Phase::kBackward) {
      needs_[id] = Shown::kBackward;
    } else {
      needs_[id] = phase == Phase::kOptimizer || use == Shown::kUpdates ? Shown::kUpdates : Shown::kForward;
    }
    for (const record::Operand& operand : op.operands) uses[operand.value] = std::min(uses[operand.value], needs_[id]);
  }
}

bool Hierarchy::IsChip(int op, int value) const {
  const int producer = index_.graph().values[value].producer;
  if (producer == kNone) return node_of_input_[value] == kNone || needs_[op] == Shown::kUpdates;
  // An edge from each layer to the optimiser would cross the whole picture, to say nothing new.
  return index_.phase(op) == Phase::kOptimizer && index_.phase(producer) != Phase::kOptimizer;
}

std::vector<std::vector<Hierarchy::Entry>> Hierarchy::ListEntries() {
  const record::Graph& graph = index_.graph();
  const std::vector<analysis::Group>& groups = index_.groups();
  std::vector<int> times(groups.size(), INT_MAX);
  std::vector<int> forward_ops(groups.size());
  for (int id = std::ssize(groups) - 1; id > 0; --id) {
    for (const int op : groups[id].ops) {
      if (IsShown(op)) times[id] = std::min(times[id], op);
      if (needs_[op] != Shown::kForward) continue;
      ++forward_ops[id];
      sole_op_[id] = op;
    }
    const int parent = groups[id].parent;
    times[parent] = std::min(times[parent], times[id]);
    forward_ops[parent] += forward_ops[id];
    if (forward_ops[id] == 1) sole_op_[parent] = sole_op_[id];
    if (forward_ops[id] != 1) sole_op_[id] = kNone;
  }
  sole_op_[0] = kNone;

  std::vector<std::vector<Entry>> entries(groups.size());
  std::vector<int> holders(groups.size());
  for (int id = 0; id < std::ssize(groups); ++id) {
    holders[id] = sole_op_[id] == kNone ? id : holders[groups[id].parent];
    if (id > 0 && holders[id] == id && times[id] != INT_MAX) {
      const bool is_repeat = groups[id].kind == analysis::Group::Kind::kRepeat;
      entries[holders[groups[id].parent]].push_back({times[id], is_repeat ? Kind::kRepeat : Kind::kScope, id});
    }
    for (const int op : groups[id].ops) {
      if (IsShown(op)) entries[holders[id]].push_back({op, Kind::kOp, op});
    }
  }

  std::vector<bool> is_state(graph.values.size());
  for (const record::Update& update : graph.updates) is_state[update.input] = true;
  for (const int input : groups[0].inputs) {
    if (graph.values[input].kind != record::Value::Kind::kInput || is_state[input]) continue;
    const auto readers = index_.consumers(input);
    const auto first = std::ranges::find(readers, Shown::kForward, [&](int op) { return needs_[op]; });
    if (first != readers.end()) entries[0].push_back({*first, Kind::kInput, input});
  }
  std::vector<int> outputs = graph.outputs;
  if (graph.loss != kNone) outputs.push_back(graph.loss);
  std::ranges::sort(outputs);
  outputs.erase(std::unique(outputs.begin(), outputs.end()), outputs.end());
  for (const int output : outputs) {
    const int producer = graph.values[output].producer;
    if (producer != kNone && IsShown(producer)) entries[0].push_back({producer, Kind::kOutput, output});
  }

  for (std::vector<Entry>& list : entries) {
    std::ranges::stable_sort(list, {},
                             [](const Entry& entry) { return std::pair(entry.time, entry.kind != Kind::kInput); });
  }
  return entries;
}

// Recurses a few times for each level of scopes, of which there are at most record::kMaxScopeDepth.
void Hierarchy::AddChildren(int parent, int group, int first, int count,
                            const std::vector<std::vector<Entry>>& entries) {
  const auto add = [&](Node node) {
    node.parent = parent;
    nodes_.push_back(node);
    return static_cast<int>(nodes_.size()) - 1;
  };
  int size = 1;
  while (count > int64_t{size} * kMaxChildren) size *= kRangeFactor;
  const bool has_rest = size == 1 && count > 2 && nodes_[parent].kind == Kind::kRepeat;
  for (int i = first; i < first + count; i += size) {
    const Entry& entry = entries[group][i];
    if (has_rest && i > first) size = count - 1;
    if (size > 1) {
      const int part = std::min(size, first + count - i);
      AddChildren(add({.kind = has_rest ? Kind::kRest : Kind::kRange, .id = group, .first = i, .count = part}), group,
                  i, part, entries);
      continue;
    }
    const int node = add({.kind = entry.kind, .id = entry.id, .end = static_cast<int>(nodes_.size()) + 1});
    if (entry.kind == Kind::kOp) node_of_op_[entry.id] = node;
    if (entry.kind == Kind::kInput) node_of_input_[entry.id] = node;
    if (!nodes_[node].is_group()) continue;
    node_of_group_[entry.id] = node;
    AddChildren(node, entry.id, 0, entries[entry.id].size(), entries);
  }
  nodes_[parent].end = nodes_.size();
}

void Hierarchy::AddUp() {
  const std::vector<record::Value>& values = index_.graph().values;
  for (int id = 0; id < std::ssize(values); ++id) {
    if (values[id].kind != record::Value::Kind::kParameter) continue;
    nodes_[std::max(0, NodeOf(Item::Value(id)))].parameters += values[id].layout.count();
  }
  for (int id = std::ssize(nodes_) - 1; id > 0; --id) {
    Node& node = nodes_[id];
    if (node.kind == Kind::kOp) {
      node.ops = 1;
      node.backward_ops = index_.phase(node.id) == Phase::kBackward ? 1 : 0;
    }
    nodes_[node.parent].ops += node.ops;
    nodes_[node.parent].backward_ops += node.backward_ops;
    nodes_[node.parent].parameters += node.parameters;
  }
}

std::vector<int> Hierarchy::ChildrenOf(int node) const {
  std::vector<int> children;
  for (int child = node + 1; child < nodes_[node].end; child = nodes_[child].end) children.push_back(child);
  return children;
}

Shown Hierarchy::NeededFor(Item item) const {
  std::vector<int> ops = index_.OpsOf(item);
  if (item.kind == Item::Kind::kValue && ops.empty()) {
    ops.assign(index_.consumers(item.id).begin(), index_.consumers(item.id).end());
  }
  if (ops.empty()) return Shown::kForward;
  const auto [least, most] = std::ranges::minmax(ops, {}, [&](int op) { return needs_[op]; });
  return needs_[item.kind == Item::Kind::kKernel ? most : least];
}

int Hierarchy::NodeOf(Item item) const {
  if (item.kind == Item::Kind::kGroup) {
    return sole_op_[item.id] == kNone ? node_of_group_[item.id] : node_of_op_[sole_op_[item.id]];
  }
  if (const int op = index_.OpOf(item); op != kNone) return node_of_op_[op];
  if (item.kind != Item::Kind::kValue) return kNone;
  if (node_of_input_[item.id] != kNone) return node_of_input_[item.id];
  // A tied weight is at home in the layer that it is named after.
  int first = kNone;
  for (const int reader : index_.consumers(item.id)) {
    if (!IsShown(reader)) continue;
    if (index_.GroupOf(Item::Op(reader)) == index_.GroupOf(item)) return node_of_op_[reader];
    if (first == kNone) first = node_of_op_[reader];
  }
  return first;
}

Item Hierarchy::ItemOf(int node) const {
  switch (nodes_[node].kind) {
    case Kind::kRest:
    case Kind::kRange:
      return {};
    case Kind::kOp:
      return Item::Op(nodes_[node].id);
    case Kind::kInput:
    case Kind::kOutput:
      return Item::Value(nodes_[node].id);
    default:
      return Item::Group(nodes_[node].id);
  }
}

std::vector<int> Hierarchy::ChipsOf(int op) const {
  const record::Graph& graph = index_.graph();
  std::vector<int> chips;
  for (const record::Operand& operand : graph.ops[op].operands) {
    if (IsChip(op, operand.value)) chips.push_back(operand.value);
  }
  std::ranges::sort(chips, {}, [&](int id) {
    const record::Value& value = graph.values[id];
    return std::pair(value.kind == record::Value::Kind::kParameter ? 0 : (value.is_number() ? 2 : 1), id);
  });
  chips.erase(std::unique(chips.begin(), chips.end()), chips.end());
  return chips;
}

std::string Hierarchy::Label(int id) const {
  const Node& node = nodes_[id];
  if (node.kind == Kind::kOutput) {
    const std::string& name = index_.graph().values[node.id].name;
    return !name.empty() ? name : (node.id == index_.graph().loss ? "loss" : "output");
  }
  if (const Item item = ItemOf(id)) return index_.Label(item);
  if (node.kind == Kind::kRest) return absl::StrCat(node.count, " more");
  const std::vector<int> children = ChildrenOf(id);
  if (nodes_[children.front()].kind == Kind::kScope && nodes_[children.back()].kind == Kind::kScope) {
    return absl::StrCat(Label(children.front()), " … ", Label(children.back()));
  }
  return absl::StrCat(node.first + 1, " – ", node.first + node.count);
}

std::string Hierarchy::HiddenScopes(int node) const {
  std::string scopes;
  for (int group = index_.GroupOf(ItemOf(node)); sole_op_[group] != kNone; group = index_.groups()[group].parent) {
    scopes.insert(0, index_.groups()[group].label + (scopes.empty() ? "" : "/"));
  }
  return scopes;
}

std::string Hierarchy::Key(int id) const {
  const Node& node = nodes_[id];
  // The last range grows and shrinks with the graph, so a range goes by its start and its level.
  int level = 0;
  for (int outer = id; nodes_[outer].kind == Kind::kRange || nodes_[outer].kind == Kind::kRest; ++level) {
    outer = nodes_[outer].parent;
  }
  return absl::StrCat(level, " ", node.first, " ", index_.groups()[node.id].path);
}

}  // namespace nnc::layout
