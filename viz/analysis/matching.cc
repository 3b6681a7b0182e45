#include "viz/analysis/matching.h"

#include <algorithm>
#include <limits>
#include <map>
#include <span>
#include <string_view>
#include <utility>

#include "absl/hash/hash.h"
#include "viz/analysis/groups.h"

namespace nnc::analysis {
namespace {

// Longer lists are aligned only near their diagonal, so that the cost stays in proportion to their length.
constexpr int64_t kMaxCells = 4'000'000;
constexpr int kNever = std::numeric_limits<int>::max();

// A forward op, or a scope that has any.
struct Part {
  Item item;
  std::string_view name;
  int first_op = kNever;
  size_t kinds = 0;  // Of its ops.
  size_t exact = 0;  // With their shapes and attributes.
  size_t takes = 0;  // The shape of its first operand, and of its last result.
  size_t gives = 0;
};
using Parts = std::span<const Part>;

Part PartOfOp(const record::Graph& graph, int id) {
  const record::Op& op = graph.ops[id];
  Part part = {.item = Item::Op(id), .first_op = id, .kinds = absl::HashOf(graph.NameOf(op))};
  if (!op.operands.empty()) part.takes = HashOf(op.operands[0].view.shape);
  if (op.result_count > 0) part.gives = HashOf(graph.values[op.first_result].layout.shape);
  part.exact = absl::HashOf(part.kinds, op.attributes, part.gives);
  for (const record::Operand& operand : op.operands) part.exact = absl::HashOf(part.exact, HashOf(operand.view.shape));
  return part;
}

// For each group, what stands directly in it, in order. A repeat's scopes stand in its parent.
std::vector<std::vector<Part>> ListParts(const Index& index) {
  std::vector<std::vector<Part>> lists(index.groups().size());
  for (int id = static_cast<int>(lists.size()) - 1; id >= 0; --id) {
    const Group& group = index.groups()[id];
    std::vector<Part>& parts = lists[id];
    for (const int op : group.ops) {
      if (index.phase(op) == Phase::kForward) parts.push_back(PartOfOp(index.graph(), op));
    }
    std::ranges::sort(parts, {}, &Part::first_op);
    if (group.kind != Group::Kind::kScope || parts.empty()) continue;
    Part whole = {Item::Group(id), group.label, parts.front().first_op, 0, 0, parts.front().takes, parts.back().gives};
    for (const Part& part : parts) {
      whole.kinds = absl::HashOf(whole.kinds, part.kinds);
      whole.exact = absl::HashOf(whole.exact, part.exact);
    }
    const Group& parent = index.groups()[group.parent];
    lists[parent.kind == Group::Kind::kRepeat ? parent.parent : group.parent].push_back(whole);
  }
  return lists;
}

// A name that is not just a place in a list.
bool IsOwnName(std::string_view name) { return !name.empty() && Stem(name) == name; }

// 0 if they cannot be paired. A name of its own settles it; otherwise structure counts for more than a number.
int Likeness(const Part& a, const Part& b) {
  if (a.item.kind != b.item.kind) return 0;
  const int shapes = (a.exact == b.exact ? 4 : 0) + (a.takes == b.takes ? 2 : 0) + (a.gives == b.gives ? 2 : 0);
  if (a.item.kind == Item::Kind::kOp) return a.kinds == b.kinds ? 2 + (shapes / 2) : 0;
  if (a.name == b.name && IsOwnName(a.name)) return 1000;
  if (a.kinds != b.kinds) return a.name == b.name ? 1 + (shapes / 2) : 0;
  return 8 + shapes + (Stem(a.name) == Stem(b.name) ? 2 : 0) + (a.name == b.name ? 1 : 0);
}

// The pairs, in order, with the greatest sum of likenesses. Adds `skipped` to their positions.
void AlignMiddle(Parts a, Parts b, int skipped, std::vector<int>& partner) {
  const int64_t n = std::ssize(a);
  const int64_t m = std::ssize(b);
  if (n == 0 || m == 0) return;
  const int64_t reach = std::max<int64_t>(kMaxCells / n / 2, 8);
  const auto low = [&](int64_t i) { return std::max<int64_t>((i * m / n) - reach, 0); };
  const auto high = [&](int64_t i) { return std::min(((i + 1) * m / n) + reach, m); };
  // The best sum for a's parts from i on and b's from j on. Cells off the band count as nothing.
  std::vector<std::vector<int>> rows(n);
  const auto best = [&](int64_t i, int64_t j) {
    j = std::max(j, low(i));
    return i < n && j < high(i) ? rows[i][j - low(i)] : 0;
  };
  for (int64_t i = n - 1; i >= 0; --i) {
    const int64_t first = low(i);
    rows[i].resize(high(i) - first);
    int right = 0;
    for (int64_t j = high(i) - 1; j >= first; --j) {
      right = rows[i][j - first] = std::max({right, best(i + 1, j), best(i + 1, j + 1) + Likeness(a[i], b[j])});
    }
  }
  for (int64_t i = 0, j = 0; i < n && j < m;) {
    j = std::max(j, low(i));
    const int likeness = Likeness(a[i], b[j]);
    if (likeness > 0 && best(i, j) == best(i + 1, j + 1) + likeness) {
      partner[skipped + i++] = skipped + j++;
    } else if (best(i, j) == best(i + 1, j)) {
      ++i;
    } else {
      ++j;
    }
  }
}

// For each of `a`, its position in `b`, or kNone.
std::vector<int> Align(Parts a, Parts b) {
  std::vector<int> partner(a.size(), kNone);
  const auto same = [](const Part& x, const Part& y) {
    return x.item.kind == y.item.kind && x.exact == y.exact && Stem(x.name) == Stem(y.name);
  };
  const size_t shorter = std::min(a.size(), b.size());
  size_t head = 0;
  size_t tail = 0;
  for (; head < shorter && same(a[head], b[head]); ++head) partner[head] = head;
  for (; head + tail < shorter && same(a.rbegin()[tail], b.rbegin()[tail]); ++tail) {
    partner.rbegin()[tail] = b.size() - 1 - tail;
  }
  AlignMiddle(a.subspan(head, a.size() - head - tail), b.subspan(head, b.size() - head - tail), head, partner);

  // Scopes that have changed places.
  std::map<std::string_view, int> unpaired;
  for (int j = 0; j < std::ssize(b); ++j) {
    if (IsOwnName(b[j].name)) unpaired.emplace(b[j].name, j);
  }
  for (const int j : partner) {
    if (j != kNone) unpaired.erase(b[j].name);
  }
  for (size_t i = 0; i < a.size(); ++i) {
    if (partner[i] == kNone && unpaired.contains(a[i].name)) partner[i] = unpaired.extract(a[i].name).mapped();
  }
  return partner;
}

class Matcher {
 public:
  Matcher(const Index& before, const Index& after)
      : before_(before), after_(after), parts_before_(ListParts(before)), parts_after_(ListParts(after)) {}

  std::vector<Pair> Match() && {
    Add({Item::Group(0), Item::Group(0)});
    return std::move(pairs_);
  }

 private:
  // By the last part of their names. Those without one go by their order.
  static std::multimap<std::string_view, int> WeightsOf(const Index& index, int group) {
    std::multimap<std::string_view, int> weights;
    for (const int id : index.groups()[group].inputs) {
      const record::Value& value = index.graph().values[id];
      const std::string_view name = value.name;
      const std::span<const int> readers = index.consumers(id);
      const bool is_read_forward = !readers.empty() && index.phase(readers[0]) == Phase::kForward;
      if (value.kind == record::Value::Kind::kParameter || (is_read_forward && name.find('.') != name.npos)) {
        weights.emplace(group == 0 ? name : name.substr(name.rfind('.') + 1), id);
      }
    }
    return weights;
  }

  void AddWeights(int before, int after) {
    std::multimap<std::string_view, int> others = WeightsOf(after_, after);
    for (const auto& [name, id] : WeightsOf(before_, before)) {
      const auto other = others.lower_bound(name);
      const bool is_paired = other != others.end() && other->first == name;
      pairs_.push_back({Item::Value(id), is_paired ? Item::Value(others.extract(other).mapped()) : Item()});
    }
    for (const auto& [name, id] : others) pairs_.push_back({{}, Item::Value(id)});
  }

  void Add(Pair pair) {
    pairs_.push_back(pair);
    if (pair.before.kind != Item::Kind::kGroup || !pair.after) return;
    AddWeights(pair.before.id, pair.after.id);
    const Parts a = parts_before_[pair.before.id];
    const Parts b = parts_after_[pair.after.id];
    const std::vector<int> partner = Align(a, b);
    std::vector<bool> is_paired(b.size());
    for (const int j : partner) {
      if (j != kNone) is_paired[j] = true;
    }
    int next = 0;
    const auto add_new_until = [&](int end) {
      for (; next < end; ++next) {
        if (!is_paired[next]) pairs_.push_back({{}, b[next].item});
      }
    };
    for (size_t i = 0; i < a.size(); ++i) {
      add_new_until(partner[i]);
      Add({a[i].item, partner[i] == kNone ? Item() : b[partner[i]].item});
    }
    add_new_until(static_cast<int>(b.size()));
  }

  const Index& before_;
  const Index& after_;
  std::vector<std::vector<Part>> parts_before_;
  std::vector<std::vector<Part>> parts_after_;
  std::vector<Pair> pairs_;
};

}  // namespace

std::vector<Pair> MatchPrograms(const Index& before, const Index& after) { return Matcher(before, after).Match(); }

Mapping::Mapping(const Index& before, const Index& after, const std::vector<Pair>& pairs)
    : values(before.graph().values.size(), kNone), is_paired_after(after.graph().values.size()) {
  for (const auto& [a, b] : pairs) {
    if (a.kind == Item::Kind::kValue && b) Join(a.id, b.id);
    if (a.kind != Item::Kind::kOp || !b) continue;
    const record::Op& x = before.graph().ops[a.id];
    const record::Op& y = after.graph().ops[b.id];
    for (int i = 0; i < std::min(x.result_count, y.result_count); ++i) Join(x.first_result + i, y.first_result + i);
  }
  // The batch goes by where it is first read.
  for (const auto& [a, b] : pairs) {
    if (a.kind != Item::Kind::kOp || !b) continue;
    const std::vector<record::Operand>& x = before.graph().ops[a.id].operands;
    const std::vector<record::Operand>& y = after.graph().ops[b.id].operands;
    for (size_t i = 0; i < std::min(x.size(), y.size()); ++i) {
      if (before.graph().values[x[i].value].is_input() && after.graph().values[y[i].value].is_input()) {
        Join(x[i].value, y[i].value);
      }
    }
  }
  // Backwards, because a gradient that several values share belongs to the last.
  for (int id = static_cast<int>(values.size()) - 1; id >= 0; --id) {
    if (values[id] != kNone) Join(before.gradient(id), after.gradient(values[id]));
  }
}

void Mapping::Join(int a, int b) {
  if (a == kNone || b == kNone || values[a] != kNone || is_paired_after[b]) return;
  values[a] = b;
  is_paired_after[b] = true;
}

}  // namespace nnc::analysis
