#include "nnc/compiler/step_order.h"

#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_set.h"

namespace nnc::compiler {
namespace {

// Giving up on longer searches keeps merging linear in the size of the plan.
constexpr size_t kMaxStepsBetween = 1024;

}  // namespace

StepOrder::StepOrder(const runtime::Plan& plan, const Dataflow& flow)
    : before_(Predecessors(plan, flow)),
      after_(before_.size()),
      merged_into_(before_.size()),
      position_(before_.size()) {
  std::iota(merged_into_.begin(), merged_into_.end(), 0);
  for (int step = 0; step < std::ssize(before_); ++step) {
    position_[step] = 2 * step;
    for (const int earlier : before_[step]) after_[earlier].push_back(step);
  }
  // The barrier stands just after the last check.
  position_.back() = before_.back().empty() ? -1 : 2 * before_.back().back() + 1;
}

int StepOrder::Find(int step) {
  while (merged_into_[step] != step) step = merged_into_[step] = merged_into_[merged_into_[step]];
  return step;
}

std::optional<std::vector<int>> StepOrder::Between(int from, int to, const Edges& edges) {
  const auto [low, high] = std::minmax(position_[from], position_[to]);
  std::vector<int> reached = {from};
  absl::flat_hash_set<int> seen;
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const int edge : edges[reached[i]]) {
      const int step = Find(edge);
      obstacle_ = step == to && i > 0 ? reached[i] : -1;
      if (obstacle_ >= 0 || reached.size() > kMaxStepsBetween) return std::nullopt;
      if (position_[step] > low && position_[step] < high && seen.insert(step).second) reached.push_back(step);
    }
  }
  reached.erase(reached.begin());
  std::ranges::sort(reached, {}, [&](int step) { return position_[step]; });
  return reached;
}

// As in Pearce and Kelly's dynamic topological sort, only the affected steps move, among the positions that they had.
bool StepOrder::TryMerge(int first, int second) {
  std::optional<std::vector<int>> order = Between(second, first, before_);
  const std::optional<std::vector<int>> later = order ? Between(first, second, after_) : std::nullopt;
  if (!order || !later) return false;
  order->insert(order->end(), {second, first});
  order->insert(order->end(), later->begin(), later->end());
  std::vector<int> positions;
  for (const int step : *order) positions.push_back(position_[step]);
  std::ranges::sort(positions);
  for (size_t i = 0; i < positions.size(); ++i) position_[(*order)[i]] = positions[i];

  merged_into_[first] = second;
  for (Edges* edges : {&before_, &after_}) {
    (*edges)[second].insert((*edges)[second].end(), (*edges)[first].begin(), (*edges)[first].end());
    (*edges)[first] = {};
  }
  return true;
}

std::vector<int> StepOrder::Sorted() {
  std::vector<int> steps;
  for (int step = 0; step + 1 < std::ssize(position_); ++step) {
    if (Find(step) == step) steps.push_back(step);
  }
  std::ranges::sort(steps, {}, [&](int step) { return position_[step]; });
  return steps;
}

}  // namespace nnc::compiler
