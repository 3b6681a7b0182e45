#include "viz/analysis/index.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "viz/analysis/groups.h"
#include "viz/record/labels.h"

namespace nnc::analysis {
namespace {

using Kind = Item::Kind;
using record::Graph;

// A list for each key, all in one array.
class Lists {
 public:
  // In ascending order of items.
  void Add(int key, int item) {
    if (key != kNone) pairs_.emplace_back(key, item);
  }
  void Finish(size_t keys) {
    std::vector<int> last(keys, kNone);
    std::erase_if(pairs_,
                  [&](const auto& pair) { return std::exchange(last[pair.first], pair.second) == pair.second; });
    starts_.resize(keys + 1);
    for (const auto& [key, item] : pairs_) ++starts_[key + 1];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    items_.resize(pairs_.size());
    std::vector<int> next = starts_;
    for (const auto& [key, item] : std::exchange(pairs_, {})) items_[next[key]++] = item;
  }
  std::span<const int> operator[](int key) const {
    return std::span(items_).subspan(starts_[key], starts_[key + 1] - starts_[key]);
  }

 private:
  std::vector<std::pair<int, int>> pairs_;
  std::vector<int> starts_;
  std::vector<int> items_;
};

// Adds all that the marked ops are computed from.
void MarkAncestors(const Graph& graph, std::vector<bool>& marked) {
  for (int id = static_cast<int>(graph.ops.size()) - 1; id >= 0; --id) {
    if (!marked[id]) continue;
    for (const record::Operand& operand : graph.ops[id].operands) {
      if (const int producer = graph.values[operand.value].producer; producer != kNone) marked[producer] = true;
    }
  }
}

std::vector<Phase> FindPhases(const Graph& graph) {
  // A penalty on gradients follows from them, and is still part of the loss.
  std::vector<bool> feeds_loss(graph.ops.size());
  if (graph.loss != kNone && graph.values[graph.loss].producer != kNone) {
    feeds_loss[graph.values[graph.loss].producer] = true;
  }
  MarkAncestors(graph, feeds_loss);

  std::vector<bool> in_optimizer = {false};
  std::vector<bool> in_guard = {false};
  for (const record::Scope& scope : graph.scopes) {
    in_optimizer.push_back(scope.name == "optimizer" || in_optimizer[scope.parent + 1]);
    in_guard.push_back(scope.name == "guard" || in_guard[scope.parent + 1]);
  }

  std::vector<Phase> phases;
  const auto is_late = [&](const record::Operand& operand) {
    const int producer = graph.values[operand.value].producer;
    return producer != kNone && phases[producer] != Phase::kForward;
  };
  for (const record::Op& op : graph.ops) {
    if (op.backward) {
      phases.push_back(in_guard[op.scope + 1] ? Phase::kOptimizer : Phase::kBackward);
    } else {
      const bool follows = in_optimizer[op.scope + 1] || std::ranges::any_of(op.operands, is_late);
      phases.push_back(follows && !feeds_loss[phases.size()] ? Phase::kOptimizer : Phase::kForward);
    }
  }
  return phases;
}

std::vector<int> MarkedExcept(std::vector<bool> marked, const std::vector<int>& except) {
  for (const int op : except) marked[op] = false;
  std::vector<int> ops;
  for (int op = 0; op < std::ssize(marked); ++op) {
    if (marked[op]) ops.push_back(op);
  }
  return ops;
}

}  // namespace

struct Index::Tables {
  explicit Tables(const record::Program& program)
      : paths(program.graph), phases(FindPhases(program.graph)), tree(BuildTree(program.graph, phases)) {
    LinkGraph(program.graph);
    buffers.assign(program.graph.values.size(), kNone);
    if (program.plan) LinkPlan(*program.plan);
    kernels.Finish(program.graph.ops.size());
    receipts.Finish(program.graph.ops.size());

    Name(Kind::kOp, paths.ops);
    Name(Kind::kValue, paths.values);
    Name(Kind::kKernel, kernel_paths);
    for (int id = 0; id < std::ssize(tree.groups); ++id) {
      // A scope's own name may hold a slash or two dots.
      std::string& path = tree.groups[id].path;
      if (ids[static_cast<int>(Kind::kGroup)].contains(path)) absl::StrAppend(&path, "#", id);
      ids[static_cast<int>(Kind::kGroup)].emplace(path, id);
    }
  }

  void LinkGraph(const Graph& graph) {
    for (int id = 0; id < std::ssize(graph.ops); ++id) {
      for (const record::Operand& operand : graph.ops[id].operands) consumers.Add(operand.value, id);
      backward_ops.Add(graph.ops[id].forward, id);
    }
    consumers.Finish(graph.values.size());
    backward_ops.Finish(graph.ops.size());
    // A sum passes its gradient on unchanged, so that one may belong to several values. The last got it first.
    primals.assign(graph.values.size(), kNone);
    for (int id = 0; id < std::ssize(graph.values); ++id) {
      if (graph.values[id].gradient != kNone) primals[graph.values[id].gradient] = id;
    }
  }

  void LinkPlan(const record::Plan& plan) {
    using Place = record::Buffer::Place;
    for (int id = 0; id < std::ssize(plan.kernels); ++id) {
      for (const int op : plan.kernels[id].ops) kernels.Add(op, id);
      kernel_paths.push_back(absl::StrCat("kernel ", id));
    }
    for (int id = 0; id < std::ssize(plan.receipts); ++id) receipts.Add(plan.receipts[id].op, id);
    for (int id = 0; id < std::ssize(plan.buffers); ++id) {
      const record::Buffer& buffer = plan.buffers[id];
      const bool is_kept = buffer.place == Place::kArena ? buffer.first_kernel != kNone : buffer.place != Place::kTile;
      if (is_kept && buffer.value != kNone) buffers[buffer.value] = id;
    }
  }

  void Name(Kind kind, const std::vector<std::string>& names) {
    auto& table = ids[static_cast<int>(kind)];
    table.reserve(names.size());
    for (int id = 0; id < std::ssize(names); ++id) table.emplace(names[id], id);
  }

  record::Paths paths;
  std::vector<std::string> kernel_paths;
  std::vector<Phase> phases;
  Tree tree;
  Lists consumers;
  Lists backward_ops;
  Lists kernels;
  Lists receipts;
  std::vector<int> primals;
  std::vector<int> buffers;
  std::array<absl::flat_hash_map<std::string_view, int>, 5> ids;  // By kind.
  std::string no_path;
};

Index::Index(record::Program program) : program_(std::move(program)), tables_(std::make_unique<Tables>(program_)) {}
Index::~Index() = default;

const std::vector<Group>& Index::groups() const { return tables_->tree.groups; }

const std::string& Index::path(Item item) const {
  switch (item.kind) {
    case Kind::kOp:
      return tables_->paths.ops[item.id];
    case Kind::kValue:
      return tables_->paths.values[item.id];
    case Kind::kGroup:
      return groups()[item.id].path;
    case Kind::kKernel:
      return tables_->kernel_paths[item.id];
    default:
      return tables_->no_path;
  }
}

Item Index::Find(Kind kind, std::string_view path) const {
  const auto& table = tables_->ids[static_cast<int>(kind)];
  const auto found = table.find(path);
  return found == table.end() ? Item() : Item{kind, found->second};
}

Item Index::Find(std::string_view path) const {
  for (const Kind kind : {Kind::kOp, Kind::kValue, Kind::kGroup, Kind::kKernel}) {
    if (const Item item = Find(kind, path)) return item;
  }
  return {};
}

std::string Index::Label(Item item) const {
  switch (item.kind) {
    case Kind::kOp:
      return graph().NameOf(graph().ops[item.id]);
    case Kind::kValue: {
      const record::Value& value = graph().values[item.id];
      if (!value.name.empty()) return value.name;
      if (value.kind == record::Value::Kind::kVaryingNumber) return "varies";
      if (value.is_number()) return record::FormatNumber(value.number.AsDouble());
      return value.producer == kNone ? path(item) : graph().NameOf(graph().ops[value.producer]);
    }
    case Kind::kGroup:
      return groups()[item.id].label;
    case Kind::kKernel:
      return plan()->kernels[item.id].title;
    default:
      return "";
  }
}

std::string Index::SourceLine(int op) const {
  return op == kNone ? "" : record::SourceLineOf(graph(), graph().ops[op]);
}

int Index::OpOf(Item item) const {
  if (item.kind == Kind::kOp) return item.id;
  if (item.kind == Kind::kValue) return graph().values[item.id].producer;
  if (item.kind != Kind::kKernel || plan()->kernels[item.id].ops.empty()) return kNone;
  return plan()->kernels[item.id].ops.back();
}

int Index::ValueOf(Item item) const {
  if (item.kind == Kind::kValue) return item.id;
  if (item == Item::Group(0) && graph().loss != kNone) return graph().loss;
  int op = OpOf(item);
  if (item.kind == Kind::kGroup) {
    // A batch norm ends with the update of its running statistics, which nothing reads.
    const auto is_output = [&](int id) {
      const record::Op& candidate = graph().ops[id];
      return phase(id) == Phase::kForward && candidate.result_count > 0 &&
             std::ranges::any_of(consumers(candidate.first_result), [&](int reader) {
               return phase(reader) == Phase::kForward && !Holds(item.id, GroupOf(Item::Op(reader)));
             });
    };
    int last = kNone;
    for (int inner = item.id; inner < groups()[item.id].end; ++inner) {
      for (const int id : groups()[inner].ops) {
        if (phase(id) == Phase::kForward) last = std::max(last, id);
        if (id > op && is_output(id)) op = id;
      }
    }
    if (op == kNone) op = last;
  }
  return op == kNone || graph().ops[op].result_count == 0 ? kNone : graph().ops[op].first_result;
}

int Index::GroupOf(Item item) const {
  switch (item.kind) {
    case Kind::kOp:
      return tables_->tree.group_of_op[item.id];
    case Kind::kValue:
      return tables_->tree.group_of_value[item.id];
    case Kind::kGroup:
      return groups()[item.id].parent;
    case Kind::kKernel: {
      const std::vector<int>& ops = plan()->kernels[item.id].ops;
      int group = ops.empty() ? 0 : GroupOf(Item::Op(ops[0]));
      for (const int op : ops) {
        while (!Holds(group, GroupOf(Item::Op(op)))) group = groups()[group].parent;
      }
      return group;
    }
    default:
      return kNone;
  }
}

std::vector<int> Index::OpsOf(Item item) const {
  if (item.kind == Kind::kKernel) return plan()->kernels[item.id].ops;
  std::vector<int> ops;
  if (item.kind == Kind::kGroup) {
    for (int inner = item.id; inner < groups()[item.id].end; ++inner) {
      ops.insert(ops.end(), groups()[inner].ops.begin(), groups()[inner].ops.end());
    }
    std::ranges::sort(ops);
  } else if (const int op = OpOf(item); op != kNone) {
    ops.push_back(op);
  }
  return ops;
}

std::span<const int> Index::consumers(int value) const { return tables_->consumers[value]; }
std::span<const int> Index::backward_ops(int forward_op) const { return tables_->backward_ops[forward_op]; }
std::span<const int> Index::kernels_of(int op) const { return tables_->kernels[op]; }
std::span<const int> Index::receipts_of(int op) const { return tables_->receipts[op]; }
Phase Index::phase(int op) const { return tables_->phases[op]; }
int Index::primal(int gradient) const { return tables_->primals[gradient]; }
int Index::buffer_of(int value) const { return tables_->buffers[value]; }

Item Index::Counterpart(Item item) const {
  if (const int value = ValueOf(item); value != kNone) {
    if (gradient(value) != kNone) return Item::Value(gradient(value));
    if (primal(value) != kNone) return Item::Value(primal(value));
  }
  const int op = OpOf(item);
  return op == kNone ? Item() : Item::Op(graph().ops[op].forward);
}

bool Index::IsFusedAway(int value) const {
  return plan() != nullptr && graph().values[value].producer != kNone && buffer_of(value) == kNone;
}

std::vector<int> Index::Ancestors(Item item) const {
  std::vector<int> own = OpsOf(item);
  // A scope's gradients come from nearly everything.
  if (item.kind == Kind::kGroup && groups()[item.id].forward_ops > 0) {
    std::erase_if(own, [&](int op) { return phase(op) != Phase::kForward; });
  }
  std::vector<bool> marked(graph().ops.size());
  for (const int op : own) marked[op] = true;
  MarkAncestors(graph(), marked);
  return MarkedExcept(std::move(marked), own);
}

std::vector<int> Index::Descendants(Item item) const {
  const std::vector<int> own = OpsOf(item);
  std::vector<bool> marked(graph().ops.size());
  for (const int op : item.kind == Kind::kValue ? consumers(item.id) : std::span(own)) marked[op] = true;
  for (int id = 0; id < std::ssize(graph().ops); ++id) {
    const record::Op& op = graph().ops[id];
    for (int i = 0; marked[id] && i < op.result_count; ++i) {
      for (const int reader : consumers(op.first_result + i)) marked[reader] = true;
    }
  }
  return MarkedExcept(std::move(marked), own);
}

}  // namespace nnc::analysis
