#include "nnc/cuda/planning/bundling.h"

#include <algorithm>
#include <map>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "nnc/cuda/codegen/bundle.h"
#include "nnc/cuda/planning/dependencies.h"

namespace nnc::cuda {
namespace {

// The length of the longest chain of tasks that waits for each. Tasks of one height are independent, and all the work
// that nothing waits for has the same.
std::vector<int> Heights(const TaskList& list) {
  const std::vector<std::vector<int>> dependencies = Dependencies(list);
  std::vector<int> heights(dependencies.size());
  for (size_t task = heights.size(); task-- > 0;) {
    for (const int earlier : dependencies[task]) heights[earlier] = std::max(heights[earlier], heights[task] + 1);
  }
  return heights;
}

Task Join(std::span<Task* const> tasks, std::span<const Source* const> sources) {
  if (tasks.size() == 1) return std::move(*tasks.front());
  Task joint{.work = Bundle(sources), .step = tasks.front()->step};
  for (const Task* task : tasks) {
    joint.reads.insert(joint.reads.end(), task->reads.begin(), task->reads.end());
    joint.writes.insert(joint.writes.end(), task->writes.begin(), task->writes.end());
    joint.checks |= task->checks;
    joint.commits |= task->commits;
  }
  return joint;
}

void AddBundles(std::vector<Task*> small, std::vector<Task>& tasks) {
  const auto source_of = [](const Task* task) { return &std::get<Source>(task->work); };
  std::ranges::stable_sort(
      small, {}, [&](const Task* task) { return std::tuple(source_of(task)->threads, source_of(task)->body()); });
  std::vector<const Source*> sources;
  std::ranges::transform(small, std::back_inserter(sources), source_of);
  for (size_t first = 0, count = 1; first < small.size(); first += std::exchange(count, 1)) {
    while (first + count < small.size() && CanBundle(std::span(sources).subspan(first, count + 1))) ++count;
    tasks.push_back(Join(std::span(small).subspan(first, count), std::span(sources).subspan(first, count)));
  }
}

}  // namespace

void BundleSmallKernels(TaskList& list, const Target& target) {
  const std::vector<int> heights = Heights(list);
  std::vector<Task> old = std::exchange(list.tasks, {});
  std::map<int, std::vector<Task*>, std::greater<>> by_height;
  for (size_t task = 0; task < old.size(); ++task) by_height[heights[task]].push_back(&old[task]);
  for (const auto& [height, level] : by_height) {
    std::vector<Task*> small;
    for (Task* task : level) {
      const auto* source = std::get_if<Source>(&task->work);
      if (source != nullptr && source->blocks <= 2 * target.multiprocessors) {
        small.push_back(task);
      } else {
        list.tasks.push_back(std::move(*task));
      }
    }
    AddBundles(std::move(small), list.tasks);
  }
}

}  // namespace nnc::cuda
