#include "viz/analysis/groups.h"

#include <algorithm>
#include <limits>
#include <span>
#include <string>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "absl/types/span.h"

namespace nnc::analysis {
namespace {

constexpr int kNever = std::numeric_limits<int>::max();

// A scope with all that is inside it. Forward ops are counted among themselves.
struct Extent {
  bool is_one_stretch() const { return forward_ops > 0 && last_forward - first_forward + 1 == forward_ops; }

  std::vector<int> children;
  int first_op = kNever;
  int first_forward = kNever;
  int last_forward = kNone;
  int forward_ops = 0;
  size_t signature = 0;
};

class TreeBuilder {
 public:
  TreeBuilder(const record::Graph& graph, const std::vector<Phase>& phases)
      : graph_(graph), phases_(phases), extents_(graph.scopes.size() + 1), group_of_scope_(extents_.size()) {}

  Tree Build() && {
    MeasureScopes();
    AddScope(kNone, kNone, "");
    PlaceOps();
    PlaceValues();
    for (int id = static_cast<int>(tree_.groups.size()) - 1; id > 0; --id) {
      const Group& group = tree_.groups[id];
      Group& parent = tree_.groups[group.parent];
      parent.total_ops += group.total_ops;
      parent.forward_ops += group.forward_ops;
      parent.parameters += group.parameters;
    }
    return std::move(tree_);
  }

 private:
  Extent& extent(int scope) { return extents_[scope + 1]; }
  const std::string& name(int scope) const { return graph_.scopes[scope].name; }

  size_t SignatureOf(const record::Op& op) const {
    size_t hash = absl::HashOf(op.type, op.attributes);
    for (const record::Operand& operand : op.operands) hash = absl::HashOf(hash, HashOf(operand.view.shape));
    for (int i = 0; i < op.result_count; ++i) {
      const record::Value& result = graph_.values[op.first_result + i];
      hash = absl::HashOf(hash, result.dtype, HashOf(result.layout.shape));
    }
    return hash;
  }

  void MeasureScopes() {
    int forward = 0;
    for (int id = 0; id < std::ssize(graph_.ops); ++id) {
      Extent& own = extent(graph_.ops[id].scope);
      own.first_op = std::min(own.first_op, id);
      if (phases_[id] != Phase::kForward) continue;
      own.first_forward = std::min(own.first_forward, forward);
      own.last_forward = forward++;
      ++own.forward_ops;
      own.signature = absl::HashOf(own.signature, SignatureOf(graph_.ops[id]));
    }
    for (int scope = static_cast<int>(graph_.scopes.size()) - 1; scope >= kNone; --scope) {
      Extent& own = extent(scope);
      std::ranges::sort(own.children, {}, [&](int child) { return extent(child).first_op; });
      for (const int child : own.children) {
        const Extent& inner = extent(child);
        own.first_op = std::min(own.first_op, inner.first_op);
        own.first_forward = std::min(own.first_forward, inner.first_forward);
        own.last_forward = std::max(own.last_forward, inner.last_forward);
        own.forward_ops += inner.forward_ops;
        if (inner.forward_ops > 0) own.signature = absl::HashOf(own.signature, inner.signature);
      }
      if (scope != kNone && own.first_op != kNever) extent(graph_.scopes[scope].parent).children.push_back(scope);
    }
  }

  // Only numbered scopes repeat, so that q, k and v stay apart. Nothing may run between two, or the folded graph would
  // have a cycle.
  bool Repeats(int earlier, int later) {
    const Extent& a = extent(earlier);
    const Extent& b = extent(later);
    const std::string_view stem = Stem(name(earlier));
    return a.signature == b.signature && a.is_one_stretch() && b.is_one_stretch() &&
           a.last_forward + 1 == b.first_forward && stem == Stem(name(later)) && stem != name(earlier) &&
           stem != name(later);
  }

  int Open(Group::Kind kind, int parent, std::string label, std::string path) {
    const int id = static_cast<int>(tree_.groups.size());
    const int depth = parent == kNone ? 0 : tree_.groups[parent].depth + 1;
    tree_.groups.push_back(
        {.kind = kind, .parent = parent, .depth = depth, .label = std::move(label), .path = std::move(path)});
    if (parent != kNone) tree_.groups[parent].groups.push_back(id);
    return id;
  }
  void Close(int id) { tree_.groups[id].end = static_cast<int>(tree_.groups.size()); }

  int OpenRepeat(std::span<const int> scopes, int parent, const std::string& prefix) {
    const std::string& first = name(scopes.front());
    const std::string& last = name(scopes.back());
    std::string_view stem = Stem(first);
    stem = stem.substr(0, stem.find_last_not_of("._- ") + 1);
    const std::string what = stem.empty() ? absl::StrCat(first, " … ", last) : std::string(stem);
    return Open(Group::Kind::kRepeat, parent, absl::StrCat(what, " ×", scopes.size()),
                absl::StrCat(prefix, first, "..", last));
  }

  // Recurses no deeper than record::kMaxScopeDepth.
  void AddScope(int scope, int parent, const std::string& outer_prefix) {
    const bool is_root = scope == kNone;
    const int id = is_root ? Open(Group::Kind::kRoot, kNone, "", "")
                           : Open(Group::Kind::kScope, parent, name(scope), outer_prefix + name(scope));
    tree_.groups[id].scope = scope;
    group_of_scope_[scope + 1] = id;
    const std::string prefix = is_root ? "" : tree_.groups[id].path + "/";
    for (std::span<const int> rest = extent(scope).children; !rest.empty();) {
      size_t count = 1;
      while (count < rest.size() && Repeats(rest[count - 1], rest[count])) ++count;
      const int holder = count == 1 ? id : OpenRepeat(rest.first(count), id, prefix);
      for (const int child : rest.first(count)) AddScope(child, holder, prefix);
      Close(holder);
      rest = rest.subspan(count);
    }
    Close(id);
  }

  void PlaceOps() {
    for (int id = 0; id < std::ssize(graph_.ops); ++id) {
      tree_.group_of_op.push_back(group_of_scope_[graph_.ops[id].scope + 1]);
      Group& group = tree_.groups[tree_.group_of_op.back()];
      group.ops.push_back(id);
      ++group.total_ops;
      group.forward_ops += phases_[id] == Phase::kForward ? 1 : 0;
    }
  }

  // Whether "a.b.weight" is named after the op's scope, which may be "model/a/b".
  bool IsNamedAfter(std::string_view input, int op) const {
    const size_t dot = input.rfind('.');
    const std::string& path = tree_.groups[tree_.group_of_op[op]].path;
    if (dot == std::string_view::npos || dot > path.size()) return false;
    const auto same = [](char a, char b) { return a == b || (a == '.' && b == '/'); };
    return std::ranges::equal(input.substr(0, dot), std::string_view(path).substr(path.size() - dot), same);
  }

  void PlaceValues() {
    std::vector<int> user(graph_.values.size(), kNone);
    for (int id = 0; id < std::ssize(graph_.ops); ++id) {
      for (const record::Operand& operand : graph_.ops[id].operands) {
        int& chosen = user[operand.value];
        const std::string& input = graph_.values[operand.value].name;
        if (chosen == kNone || (IsNamedAfter(input, id) && !IsNamedAfter(input, chosen))) chosen = id;
      }
    }
    std::vector<bool> is_state(graph_.values.size());
    for (const record::Update& update : graph_.updates) is_state[update.input] = true;

    for (int id = 0; id < std::ssize(graph_.values); ++id) {
      const record::Value& value = graph_.values[id];
      const bool is_parameter = value.kind == record::Value::Kind::kParameter;
      int op = value.producer != kNone ? value.producer : user[id];
      // The batch belongs to no layer.
      if (value.is_input() && !is_parameter && !is_state[id] && op != kNone && phases_[op] == Phase::kForward &&
          !IsNamedAfter(value.name, op)) {
        op = kNone;
      }
      tree_.group_of_value.push_back(op == kNone ? 0 : tree_.group_of_op[op]);
      Group& group = tree_.groups[tree_.group_of_value.back()];
      if (value.is_input()) group.inputs.push_back(id);
      if (is_parameter) group.parameters += value.layout.count();
    }
  }

  const record::Graph& graph_;
  const std::vector<Phase>& phases_;
  std::vector<Extent> extents_;
  std::vector<int> group_of_scope_;
  Tree tree_;
};

}  // namespace

Tree BuildTree(const record::Graph& graph, const std::vector<Phase>& phases) {
  return TreeBuilder(graph, phases).Build();
}

size_t HashOf(const Dims& shape) { return absl::HashOf(absl::MakeConstSpan(shape.data(), shape.size())); }

std::string_view Stem(std::string_view name) { return name.substr(0, name.find_last_not_of("0123456789") + 1); }

}  // namespace nnc::analysis
