// Cuts a diagram down to what the options ask for. Each function takes time in proportion to the diagram's size times
// the depth of its scopes, at most.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"
#include "viz/dot/diagram.h"

namespace nnc::dot {
namespace {

std::vector<int> Identity(size_t size) {
  std::vector<int> indices(size);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

// Each box stays (its own index), joins one that stays, or goes with its arrows (kNone).
void Merge(Diagram& diagram, const std::vector<int>& fates, const DotOptions& options) {
  std::vector<int> places(fates.size(), kNone);
  std::vector<Box> boxes;
  for (int i = 0; i < std::ssize(fates); ++i) {
    if (fates[i] != i) continue;
    places[i] = boxes.size();
    boxes.push_back(std::move(diagram.boxes[i]));
  }
  for (int i = 0; i < std::ssize(fates); ++i) {
    if (fates[i] == i || fates[i] == kNone) continue;
    places[i] = places[fates[i]];
    Box& joined = boxes[places[i]];
    const double measure = diagram.boxes[i].measure;
    // Gradient sizes do not add up. A NaN among them must stay visible.
    const bool largest = options.color_by == DotOptions::ColorBy::kGradient && !std::isnan(measure);
    joined.measure = largest ? std::max(joined.measure, measure) : joined.measure + measure;
    joined.focused = joined.focused || diagram.boxes[i].focused;
  }

  absl::flat_hash_set<std::tuple<int, int, std::string_view>> seen;
  std::vector<Arrow> arrows;
  for (const auto& [from, to, label] : diagram.arrows) {
    if (places[from] == kNone || places[to] == kNone || places[from] == places[to]) continue;
    // Both operands of x * x keep their arrow, but merging makes no twins.
    const bool is_twin = !seen.emplace(places[from], places[to], label).second;
    if (!is_twin || (fates[from] == from && fates[to] == to)) arrows.push_back({places[from], places[to], label});
  }
  diagram.boxes = std::move(boxes);
  diagram.arrows = std::move(arrows);
}

// Also drops the sources that `fates` and the removal of the `hidden` arrows leave without a reader.
void Prune(Diagram& diagram, std::vector<int> fates, const std::function<bool(const Arrow&)>& hidden,
           const DotOptions& options) {
  for (const Arrow& arrow : diagram.arrows) {
    if (diagram.boxes[arrow.from].is_source()) fates[arrow.from] = kNone;
  }
  std::erase_if(diagram.arrows, hidden);
  for (const Arrow& arrow : diagram.arrows) {
    if (diagram.boxes[arrow.from].is_source()) fates[arrow.from] = arrow.from;
  }
  Merge(diagram, fates, options);
}

void DropBackward(Diagram& diagram, const DotOptions& options) {
  std::vector<int> fates = Identity(diagram.boxes.size());
  for (int& fate : fates) fate = diagram.boxes[fate].after_backward ? kNone : fate;
  Prune(diagram, fates, [&](const Arrow& arrow) { return fates[arrow.to] == kNone; }, options);
}

// A copy that only puts an op's result into an input joins that op, unless it is a step of its own.
void AbsorbWriteBacks(Diagram& diagram, const DotOptions& options) {
  std::vector<int> incoming(diagram.boxes.size());
  for (const Arrow& arrow : diagram.arrows) ++incoming[arrow.to];
  std::vector<int> fates = Identity(diagram.boxes.size());
  for (const Arrow& arrow : diagram.arrows) {
    Box& op = diagram.boxes[arrow.from];
    const Box& copy = diagram.boxes[arrow.to];
    if (copy.title != "copy" || copy.updates.empty() || incoming[arrow.to] != 1) continue;
    if (op.kind != Box::Kind::kOp || op.step != copy.step) continue;
    op.updates.insert(op.updates.end(), copy.updates.begin(), copy.updates.end());
    diagram.boxes[arrow.to].updates.clear();
    fates[arrow.to] = fates[arrow.from];
  }
  Merge(diagram, fates, options);
}

// An update names the state that it changes. Arrows from that state, and from the hyperparameters, would cross the
// whole picture to say the same.
void HideStateArrows(Diagram& diagram, const DotOptions& options) {
  const auto hidden = [&](const Arrow& arrow) {
    const Box& source = diagram.boxes[arrow.from];
    const auto& updates = diagram.boxes[arrow.to].updates;
    const bool is_update = !updates.empty() || diagram.boxes[arrow.to].family == Family::kUpdate;
    if (!source.is_source() || !is_update) return false;
    return source.kind == Box::Kind::kConstant ||
           std::ranges::any_of(updates, [&](const auto& update) { return update.first == source.id; });
  };
  Prune(diagram, Identity(diagram.boxes.size()), hidden, options);
}

bool Matches(const Box& box, const std::string& focus) {
  const auto is_named = [&](const auto& update) { return update.first == focus || update.second == focus; };
  return std::ranges::any_of(box.updates, is_named) || box.id == focus || box.title == focus ||
         std::ranges::find(box.notes, focus) != box.notes.end() || box.scope == focus ||
         box.scope.starts_with(focus + "/");
}

void Focus(Diagram& diagram, const DotOptions& options) {
  std::vector<std::vector<int>> neighbours(diagram.boxes.size());
  for (const Arrow& arrow : diagram.arrows) {
    neighbours[arrow.from].push_back(arrow.to);
    neighbours[arrow.to].push_back(arrow.from);
  }
  std::vector<int> fates(diagram.boxes.size(), kNone);
  std::vector<int> front;
  for (int i = 0; i < std::ssize(fates); ++i) {
    diagram.boxes[i].focused = Matches(diagram.boxes[i], options.focus);
    if (diagram.boxes[i].focused) fates[i] = front.emplace_back(i);
  }
  if (front.empty()) Fail(absl::StrCat("no scope, tensor, op or id in this graph is called '", options.focus, "'"));

  for (int distance = 0; distance < options.radius && !front.empty(); ++distance) {
    for (const int box : std::exchange(front, {})) {
      // A shared number, such as the learning rate, would bring in all its readers.
      if (diagram.boxes[box].kind == Box::Kind::kConstant && !diagram.boxes[box].focused) continue;
      for (const int neighbour : neighbours[box]) {
        if (fates[neighbour] == kNone) fates[neighbour] = front.emplace_back(neighbour);
      }
    }
  }
  Merge(diagram, fates, options);
}

// For each box, the scope at `level` that it lies in, or kNone.
std::vector<int> ScopesAt(const Diagram& diagram, int level) {
  std::vector<int> of_group;
  for (const Group& group : diagram.groups) {
    const int outer = group.parent == kNone ? kNone : of_group[group.parent];
    of_group.push_back(group.kind == Group::Kind::kScope && group.level == level ? static_cast<int>(of_group.size())
                                                                                 : outer);
  }
  std::vector<int> scopes;
  scopes.reserve(diagram.boxes.size());
  for (const Box& box : diagram.boxes) scopes.push_back(box.group == kNone ? kNone : of_group[box.group]);
  return scopes;
}

// What lies in one scope.
struct Contents {
  std::vector<int> boxes;
  std::string structure;
  // Counting only ops, through the whole diagram.
  int first_op = kNone;
  int last_op = kNone;
};

std::vector<Contents> ContentsOf(const Diagram& diagram, const std::vector<int>& scopes) {
  std::vector<Contents> contents(diagram.groups.size());
  std::vector<int> positions(scopes.size());
  for (int i = 0, ops = 0; i < std::ssize(scopes); ++i) {
    const Box& box = diagram.boxes[i];
    ops += box.kind == Box::Kind::kOp ? 1 : 0;
    if (scopes[i] == kNone) continue;
    Contents& scope = contents[scopes[i]];
    positions[i] = scope.boxes.size();
    scope.boxes.push_back(i);
    absl::StrAppend(&scope.structure, static_cast<int>(box.kind), box.signature, box.focused ? "!" : "", "\n");
    if (box.kind != Box::Kind::kOp) continue;
    if (scope.first_op == kNone) scope.first_op = ops;
    scope.last_op = ops;
  }
  for (const auto& [from, to, label] : diagram.arrows) {
    if (scopes[to] == kNone) continue;
    const int source = scopes[from] == scopes[to] ? positions[from] : kNone;
    absl::StrAppend(&contents[scopes[to]].structure, source, ">", positions[to], " ", label, "\n");
  }
  return contents;
}

void FoldRepeatsAt(Diagram& diagram, int level, const DotOptions& options) {
  const std::vector<int> scopes = ScopesAt(diagram, level);
  const std::vector<Contents> contents = ContentsOf(diagram, scopes);
  std::vector<int> fates = Identity(diagram.boxes.size());
  std::vector<int> leaders = Identity(diagram.groups.size());
  std::vector<std::vector<int>> followers(diagram.groups.size());
  int previous = kNone;
  for (int scope = 0; scope < std::ssize(contents); ++scope) {
    if (contents[scope].first_op == kNone) continue;
    if (previous != kNone && diagram.groups[previous].parent == diagram.groups[scope].parent &&
        contents[previous].last_op + 1 == contents[scope].first_op &&
        contents[previous].structure == contents[scope].structure) {
      const int leader = leaders[scope] = leaders[previous];
      followers[leader].push_back(scope);
      for (size_t i = 0; i < contents[scope].boxes.size(); ++i)
        fates[contents[scope].boxes[i]] = contents[leader].boxes[i];
    }
    previous = scope;
  }
  for (size_t scope = 0; scope < followers.size(); ++scope) {
    if (followers[scope].empty()) continue;
    absl::StrAppend(&diagram.groups[scope].label, " … ", diagram.groups[followers[scope].back()].label, "  ×",
                    followers[scope].size() + 1);
  }
  // The arrows from one repeat to the next would become loops.
  std::erase_if(diagram.arrows, [&](const Arrow& arrow) {
    const int from = scopes[arrow.from];
    const int to = scopes[arrow.to];
    return from != kNone && to != kNone && from != to && leaders[from] == leaders[to];
  });
  Merge(diagram, fates, options);
}

// "conv, batch_norm, relu", or "12 ops" if there are many.
std::string Summary(const Diagram& diagram, const Contents& scope) {
  constexpr int kListedOps = 3;
  std::string names;
  int ops = 0;
  for (const int box : scope.boxes) {
    if (diagram.boxes[box].kind != Box::Kind::kOp || ++ops > kListedOps) continue;
    absl::StrAppend(&names, ops > 1 ? ", " : "", diagram.boxes[box].title);
  }
  return ops > kListedOps ? absl::StrCat(ops, " ops") : names;
}

void CloseScopes(Diagram& diagram, const DotOptions& options) {
  const std::vector<Contents> contents = ContentsOf(diagram, ScopesAt(diagram, options.depth));
  std::vector<int> fates = Identity(diagram.boxes.size());
  for (size_t scope = 0; scope < contents.size(); ++scope) {
    if (contents[scope].first_op == kNone) continue;
    const Group& group = diagram.groups[scope];
    Box folded = {.kind = Box::Kind::kFoldedScope,
                  .title = group.label,
                  .notes = {Summary(diagram, contents[scope])},
                  .tooltip = group.tooltip,
                  .group = group.parent};
    for (const int box : contents[scope].boxes) {
      fates[box] = diagram.boxes.size();
      folded.backward = folded.backward || diagram.boxes[box].backward;
    }
    fates.push_back(diagram.boxes.size());
    diagram.boxes.push_back(std::move(folded));
  }
  Merge(diagram, fates, options);
}

}  // namespace

void Narrow(Diagram& diagram, const DotOptions& options) {
  if (!options.backward) DropBackward(diagram, options);
  if (options.detail == DotOptions::Detail::kBrief) {
    AbsorbWriteBacks(diagram, options);
    HideStateArrows(diagram, options);
  }
  if (!options.focus.empty()) Focus(diagram, options);
  int levels = 0;
  for (const Group& group : diagram.groups) levels = std::max(levels, group.level);
  if (options.depth > 0) levels = std::min(levels, options.depth);
  for (int level = 1; level <= levels && options.fold_repeats; ++level) FoldRepeatsAt(diagram, level, options);
  if (options.depth > 0) CloseScopes(diagram, options);
}

}  // namespace nnc::dot
