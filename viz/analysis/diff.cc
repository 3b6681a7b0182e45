#include "viz/analysis/diff.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "viz/analysis/divergence.h"
#include "viz/analysis/groups.h"
#include "viz/analysis/matching.h"
#include "viz/analysis/memory.h"
#include "viz/analysis/timing.h"
#include "viz/record/labels.h"

namespace nnc::analysis {
namespace {

using Kind = Change::Kind;
using record::Value;

std::string Count(int64_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

class ChangeLister {
 public:
  ChangeLister(Diff& diff, const std::vector<Pair>& pairs)
      : diff_(diff), before_(*diff.before), after_(*diff.after), mapping_(before_, after_, pairs) {
    for (const Pair& pair : pairs) List(pair);
    ListLatePhase(Phase::kOptimizer, "optimizer", /*counts=*/false);
    if (diff.changes.empty()) ListLatePhase(Phase::kBackward, "backward", /*counts=*/true);
  }

 private:
  void Add(Kind kind, const Pair& pair, std::string detail) {
    const std::string& path = pair.after ? after_.path(pair.after) : before_.path(pair.before);
    diff_.changes.push_back({kind, pair.before, pair.after, path, std::move(detail)});
  }

  static std::string Summary(const Index& index, Item item) {
    if (item.kind == Item::Kind::kGroup) {
      const Group& group = index.groups()[item.id];
      return absl::StrCat(Count(group.forward_ops, "op"), ", ", Count(group.parameters, "parameter"));
    }
    const int value = index.ValueOf(item);
    return value == kNone ? "" : record::TypeOf(index.graph().values[value]);
  }

  // An eager step begins with its first use of a parameter, so it lacks what a compiled one does to its batch before.
  static bool IsUnseenBy(const Index& other, const Index& index, Item item) {
    if (other.plan() != nullptr || index.plan() == nullptr || item.kind != Item::Kind::kOp) return false;
    const auto is_parameter = [&](const record::Operand& operand) {
      return index.graph().values[operand.value].kind == Value::Kind::kParameter;
    };
    return std::ranges::none_of(std::span(index.graph().ops).first(item.id + 1),
                                [&](const record::Op& op) { return std::ranges::any_of(op.operands, is_parameter); });
  }

  void List(const Pair& pair) {
    if (!pair.before && IsUnseenBy(before_, after_, pair.after)) return;
    if (!pair.after && IsUnseenBy(after_, before_, pair.before)) return;
    if (!pair.before) return Add(Kind::kAdded, pair, Summary(after_, pair.after));
    if (!pair.after) return Add(Kind::kRemoved, pair, Summary(before_, pair.before));
    if (pair.before.kind == Item::Kind::kOp) return ListOp(pair);
    if (pair.before.kind == Item::Kind::kValue) return ListWeight(pair);
    if (Stem(before_.Label(pair.before)) != Stem(after_.Label(pair.after))) {
      Add(Kind::kChanged, pair, "renamed from " + before_.path(pair.before));
    }
  }

  void ListWeight(const Pair& pair) {
    const Value& a = before_.graph().values[pair.before.id];
    const Value& b = after_.graph().values[pair.after.id];
    if (record::TypeOf(a) != record::TypeOf(b)) Add(Kind::kChanged, pair, Arrow(record::TypeOf(a), record::TypeOf(b)));
    if (both_train() && (a.gradient == kNone) != (b.gradient == kNone)) {
      Add(Kind::kChanged, pair, b.gradient == kNone ? "no longer gets a gradient" : "now gets a gradient");
    }
  }

  bool both_train() const { return before_.graph().loss != kNone && after_.graph().loss != kNone; }

  // Without those that only restate a shape.
  static std::string Settings(const record::Graph& graph, const record::Op& op) {
    std::vector<std::string> settings = record::AttributesToShow(graph, op, /*all=*/true);
    std::erase_if(settings,
                  [](const std::string& text) { return text.starts_with("shape=") || text.starts_with("count="); });
    return settings.empty() ? "no attributes" : absl::StrJoin(settings, " ");
  }

  void ListOp(const Pair& pair) {
    const record::Graph& x = before_.graph();
    const record::Graph& y = after_.graph();
    const record::Op& a = x.ops[pair.before.id];
    const record::Op& b = y.ops[pair.after.id];
    std::vector<std::string> changes;
    if (a.attributes != b.attributes && Settings(x, a) != Settings(y, b)) {
      changes.push_back(Arrow(Settings(x, a), Settings(y, b)));
    }
    std::string reshaped;
    for (size_t i = 0; i < std::min(a.operands.size(), b.operands.size()); ++i) {
      const record::Operand& from = a.operands[i];
      const record::Operand& to = b.operands[i];
      const Value& old = x.values[from.value];
      const Value& now = y.values[to.value];
      if (old.kind == Value::Kind::kConstant && now.kind == Value::Kind::kConstant) {
        if (old.number != now.number) changes.push_back(Arrow(old.number.AsDouble(), now.number.AsDouble()));
        continue;
      }
      // To read what was added, or no longer what was removed, follows from that.
      const int expected = mapping_.values[from.value];
      if ((expected != kNone && expected != to.value && mapping_.is_paired_after[to.value]) ||
          (old.is_number() && mapping_.is_paired_after[to.value]) || (now.is_number() && expected != kNone)) {
        changes.push_back("reads " + Arrow(before_.path(Item::Value(from.value)), after_.path(Item::Value(to.value))));
      } else if (reshaped.empty() && !old.is_number() && now.kind != Value::Kind::kParameter) {
        if (from.view.shape != to.view.shape || old.dtype != now.dtype) {
          reshaped = "takes " + Arrow(record::TypeOf(x, from), record::TypeOf(y, to));
        } else if (old.layout == now.layout && !SameElements(from.view, to.view)) {
          changes.push_back("reads other elements of " + after_.path(Item::Value(to.value)));
        }
      }
    }
    if (a.operands.size() != b.operands.size()) {
      changes.push_back(Arrow(absl::StrCat(a.operands.size()), Count(b.operands.size(), "operand")));
    }
    for (int i = std::min(a.result_count, b.result_count) - 1; i >= 0; --i) {
      const Value& old = x.values[a.first_result + i];
      const Value& now = y.values[b.first_result + i];
      if (old.dtype == now.dtype && old.layout.shape == now.layout.shape) continue;
      reshaped = Arrow(record::TypeOf(old), record::TypeOf(now));
    }
    if (!changes.empty()) Add(Kind::kChanged, pair, absl::StrJoin(changes, "; "));
    if (!reshaped.empty()) Add(Kind::kReshaped, pair, std::move(reshaped));
  }

  // The optimiser has as many ops as the model has parameters, so only their kinds count. The guard's do not.
  void ListLatePhase(Phase phase, const std::string& path, bool counts) {
    if (!both_train()) return;
    std::map<std::string_view, std::array<int, 2>> kinds;
    for (const int side : {0, 1}) {
      const Index& index = side == 0 ? before_ : after_;
      for (int id = 0; id < std::ssize(index.graph().ops); ++id) {
        const record::Op& op = index.graph().ops[id];
        if (index.phase(id) == phase && op.backward == (phase == Phase::kBackward))
          ++kinds[index.graph().NameOf(op)][side];
      }
    }
    std::vector<std::string> details;
    for (const auto& [name, count] : kinds) {
      if (counts ? count[0] == count[1] : count[0] > 0 && count[1] > 0) continue;
      details.push_back(absl::StrCat(name, " ", count[0], " → ", count[1]));
    }
    if (details.empty()) return;
    diff_.changes.push_back({Kind::kChanged, before_.Find(Item::Kind::kGroup, path),
                             after_.Find(Item::Kind::kGroup, path), path, absl::StrJoin(details, ", ")});
  }

  Diff& diff_;
  const Index& before_;
  const Index& after_;
  Mapping mapping_;
};

void AddDeltas(const Run& before, const Run& after, const std::vector<Pair>& pairs, Diff& diff) {
  const std::array<const Index*, 2> indexes = {diff.before.get(), diff.after.get()};
  const std::array times = {ProfileProgram(before, indexes[0]->program().id),
                            ProfileProgram(after, indexes[1]->program().id)};
  const std::array memories = {MapMemory(*indexes[0]), MapMemory(*indexes[1])};
  const auto peak = [](const MemoryMap& memory) { return memory.planned ? memory.arena_bytes : memory.lower_bound; };
  diff.arena_before = peak(memories[0]);
  diff.arena_after = peak(memories[1]);
  const bool is_timed = times[0] && times[1];
  if (is_timed) {
    diff.seconds_before = diff.seconds_after = 0;
    for (const TimeTotal& total : times[0]->by_kernel) *diff.seconds_before += total.seconds;
    for (const TimeTotal& total : times[1]->by_kernel) *diff.seconds_after += total.seconds;
  }

  std::vector<int> partner(indexes[0]->groups().size(), kNone);
  for (const auto& [a, b] : pairs) {
    if (a.kind == Item::Kind::kGroup) partner[a.id] = b.id;
  }
  std::vector<bool> is_paired(indexes[1]->groups().size());
  const auto add = [&](int a, int b) {
    ScopeDelta delta = {Item::Group(a), Item::Group(b)};
    const auto measure = [&](int side, int group, double& seconds, int64_t& bytes) {
      if (group == kNone) return;
      delta.path = group == 0 ? "(top level)" : indexes[side]->groups()[group].path;
      for (const int op : indexes[side]->groups()[group].ops) {
        bytes += memories[side].op_bytes[op];
        if (is_timed) seconds += times[side]->op_seconds[op];
      }
    };
    measure(0, a, delta.seconds_before, delta.bytes_before);
    measure(1, b, delta.seconds_after, delta.bytes_after);
    if (delta.seconds_before != delta.seconds_after || delta.bytes_before != delta.bytes_after)
      diff.deltas.push_back(delta);
  };
  for (int a = 0; a < std::ssize(partner); ++a) {
    const Group& group = indexes[0]->groups()[a];
    // Such as the optimiser's.
    if (group.forward_ops == 0 && a > 0) {
      const Item same = indexes[1]->Find(Item::Kind::kGroup, group.path);
      if (same && indexes[1]->groups()[same.id].forward_ops == 0) partner[a] = same.id;
    }
    if (partner[a] != kNone) is_paired[partner[a]] = true;
    add(a, partner[a]);
  }
  for (int b = 0; b < std::ssize(is_paired); ++b) {
    if (!is_paired[b]) add(kNone, b);
  }
  std::ranges::sort(diff.deltas, {}, [](const ScopeDelta& delta) {
    return std::tuple(-std::abs(delta.seconds_after - delta.seconds_before),
                      -std::abs(delta.bytes_after - delta.bytes_before), std::string_view(delta.path));
  });
}

}  // namespace

std::string_view Name(Kind kind) {
  return std::array{"added", "removed", "changed", "reshaped"}[static_cast<int>(kind)];
}

Diff Compare(const Run& before, const Run& after) {
  Diff diff = {.before = before.MainIndex(), .after = after.MainIndex()};
  if (diff.before == nullptr || diff.after == nullptr) {
    Fail(absl::StrCat((diff.before == nullptr ? before : after).path().string(),
                      ": has no graph: no step has run, or none fitted its size limit"));
  }
  const std::vector<Pair> pairs = MatchPrograms(*diff.before, *diff.after);
  const ChangeLister lister(diff, pairs);
  AddDeltas(before, after, pairs, diff);
  FindDivergence(before, after, diff);
  return diff;
}

}  // namespace nnc::analysis
