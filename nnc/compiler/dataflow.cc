#include "nnc/compiler/dataflow.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "nnc/compiler/compiler.h"

namespace nnc::compiler {

using runtime::Plan;
using runtime::Step;

Dataflow::Dataflow(const Plan& plan)
    : writer(plan.buffers.size(), -1), readers(plan.buffers.size()), replaced_by(plan.buffers.size(), -1) {
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    for (const int buffer : ReadsOf(plan.steps[step])) readers[buffer].push_back(step);
    for (const int buffer : WritesOf(plan.steps[step])) {
      writer[buffer] = step;
      if (const int old = plan.buffers[buffer].replaces; old >= 0) replaced_by[old] = buffer;
    }
  }
}

int PointOfNoReturn(const Plan& plan) {
  std::set<const runtime::Channel*> channels;
  int point = -1;
  for (int step = static_cast<int>(plan.steps.size()) - 1; step >= 0; --step) {
    const auto* collective = std::get_if<runtime::Collective>(&plan.steps[step].work);
    if (collective == nullptr || collective->phase != runtime::Collective::Phase::kStart) continue;
    if (channels.insert(collective->channel.get()).second) point = step;
  }
  return point;
}

std::vector<std::vector<int>> Predecessors(const Plan& plan, const Dataflow& flow) {
  const int no_return = PointOfNoReturn(plan);
  const auto barrier = static_cast<int>(plan.steps.size());
  std::vector<std::vector<int>> before(barrier + 1);
  int last_collective = -1;
  for (int step = 0; step < barrier; ++step) {
    std::vector<int>& list = before[step];
    for (const int buffer : ReadsOf(plan.steps[step])) list.push_back(flow.writer[buffer]);
    for (const int buffer : WritesOf(plan.steps[step])) {
      const int old = plan.buffers[buffer].replaces;
      if (old < 0) continue;
      list.push_back(flow.writer[old]);
      list.insert(list.end(), flow.readers[old].begin(), flow.readers[old].end());
    }
    if (plan.steps[step].commits) list.push_back(barrier);
    if (Communicates(plan.steps[step])) list.push_back(std::exchange(last_collective, step));
    if (step < no_return && ChecksIndices(plan.steps[step])) before[no_return].push_back(step);
    if (CanFail(plan.steps[step])) before[barrier].push_back(step);
    std::erase_if(list, [&](int other) { return other < 0 || other == step; });
    std::ranges::sort(list);
    list.erase(std::ranges::unique(list).begin(), list.end());
  }
  return before;
}

int AddBuffer(Plan& plan, DType dtype, const Dims& shape) {
  plan.buffers.push_back({.dtype = dtype, .shape = shape});
  return static_cast<int>(plan.buffers.size()) - 1;
}

void ReorderSteps(Plan& plan, const std::vector<int>& order) {
  std::vector<Step> steps;
  steps.reserve(order.size());
  for (const int step : order) steps.push_back(std::move(plan.steps[step]));
  plan.steps = std::move(steps);
}

void Absorb(Plan& plan, Step& into, const Step& from, runtime::Receipt::Fate fate) {
  // A step's last node is the one whose result it makes; the others have their receipts already.
  if (!from.origins.empty() && !into.origins.empty() && from.origins.back() != into.origins.back()) {
    plan.receipts.push_back({.fate = fate, .node = from.origins.back(), .other = into.origins.back()});
  }
  std::vector<int> origins;
  std::ranges::set_union(into.origins, from.origins, std::back_inserter(origins));
  into.origins = std::move(origins);
}

Step PartOf(const Step& whole, kernel::Kernel part, bool is_main) {
  std::vector<int> origins;
  for (const int node : whole.origins) {
    const auto is_its_work = [&](const kernel::Instruction& code) { return code.origin == node && IsWork(code); };
    if (std::ranges::any_of(part.code, is_its_work) ||
        (is_main && std::ranges::none_of(std::get<kernel::Kernel>(whole.work).code, is_its_work))) {
      origins.push_back(node);
    }
  }
  return {.work = std::move(part), .origins = std::move(origins), .commits = whole.commits};
}

void Note(Plan& plan, const Step& step, runtime::Receipt::Fate fate, int other) {
  for (const int node : step.origins) {
    if (node != other) plan.receipts.push_back({.fate = fate, .node = node, .other = other});
  }
}

bool TooLargeTogether(const Step& a, const Step& b) {
  const auto length = [](const Step& step) {
    return std::max(std::get<kernel::Kernel>(step.work).code.size(), step.origins.size());
  };
  return length(a) + length(b) > kMaxFusedInstructions || BuffersOf(a).size() + BuffersOf(b).size() > kMaxFusedBuffers;
}

}  // namespace nnc::compiler
