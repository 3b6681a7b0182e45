#include "nnc/cuda/planning/dependencies.h"

#include <algorithm>
#include <bitset>

namespace nnc::cuda {
namespace {

using runtime::Buffer;

// Tasks that are further apart are ordered anyway, which keeps the search linear.
constexpr int kHorizon = 2048;

bool Overlap(const Buffer& a, const Buffer& b) {
  if (a.place != b.place) return false;
  if (a.place == Buffer::Place::kArgument) return a.position == b.position;
  return std::max(a.position, b.position) < std::min(a.position + a.bytes(), b.position + b.bytes());
}

bool Conflict(const TaskList& list, const Task& earlier, const Task& later) {
  const auto meet = [&](const std::vector<int>& some, const std::vector<int>& others) {
    return std::ranges::any_of(some, [&](int a) {
      return std::ranges::any_of(others, [&](int b) { return Overlap(list.buffers[a], list.buffers[b]); });
    });
  };
  return (earlier.checks && later.commits) || meet(earlier.writes, later.reads) || meet(earlier.writes, later.writes) ||
         meet(earlier.reads, later.writes);
}

}  // namespace

std::vector<std::vector<int>> Dependencies(const TaskList& list) {
  const int count = static_cast<int>(list.tasks.size());
  std::vector<std::vector<int>> dependencies(count);
  // Tasks come in stretches of kHorizon. The first of each follows all before it, and precedes all after it.
  std::vector<std::bitset<kHorizon>> ancestors(count);
  for (int later = 1; later < count; ++later) {
    const int first = (later - 1) / kHorizon * kHorizon;
    const bool is_barrier = later % kHorizon == 0;
    std::bitset<kHorizon> known;
    for (int earlier = later - 1; earlier >= first; --earlier) {
      if (known[earlier - first]) continue;
      const bool after_barrier = earlier == first && first > 0;
      if (!is_barrier && !after_barrier && !Conflict(list, list.tasks[earlier], list.tasks[later])) continue;
      dependencies[later].push_back(earlier);
      known |= ancestors[earlier];
      known.set(earlier - first);
    }
    if (!is_barrier) ancestors[later] = known;
  }
  return dependencies;
}

}  // namespace nnc::cuda
