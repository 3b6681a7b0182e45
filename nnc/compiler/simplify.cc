#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "nnc/compiler/dataflow.h"
#include "nnc/compiler/passes.h"
#include "nnc/kernel/builder.h"

namespace nnc::compiler {
namespace {

using command::LibraryCall;
using runtime::Buffer;
using runtime::Plan;
using runtime::Step;
using Fate = runtime::Receipt::Fate;

// Calls `visit(int& buffer, bool is_written)`.
template <typename Visit>
void ForEachAccess(Step& step, Visit visit) {
  if (kernel::Kernel* kernel = KernelOf(step)) {
    for (kernel::Instruction& code : kernel->code) {
      if (IsAccess(code.op)) visit(code.buffer, IsStore(code.op));
    }
  } else {
    auto& call = std::get<LibraryCall>(step.work);
    ForEachInput(call, [&](command::Array& input) { visit(input.buffer, false); });
    visit(call.out.buffer, true);
  }
}

// A step with its destination left out.
struct Computation {
  Step step;
  int result = -1;

  friend bool operator==(const Computation& a, const Computation& b) {
    const auto* first = std::get_if<kernel::Kernel>(&a.step.work);
    const auto* second = std::get_if<kernel::Kernel>(&b.step.work);
    if (first == nullptr || second == nullptr) {
      return first == second && std::get<LibraryCall>(a.step.work) == std::get<LibraryCall>(b.step.work);
    }
    return first->axes == second->axes && std::ranges::equal(first->code, second->code, kernel::SameCode);
  }

  template <typename H>
  friend H AbslHashValue(H hash, const Computation& computation) {
    const auto* kernel = std::get_if<kernel::Kernel>(&computation.step.work);
    if (kernel == nullptr) {
      const auto& call = std::get<LibraryCall>(computation.step.work);
      return H::combine(std::move(hash), call.a.buffer, call.a.layout.offset, call.b.buffer, call.b.layout.offset);
    }
    for (const kernel::Instruction& code : kernel->code) {
      hash = H::combine(std::move(hash), code.op, code.buffer, code.value.bits(), code.map.offset, code.map.strides);
    }
    return H::combine(std::move(hash), PointCount(*kernel));
  }
};

// Random ops need no exception: each reads another version of its generator's state.
void MergeCommonSubexpressions(Plan& plan) {
  const Dataflow flow(plan);
  std::vector<int> same_as(plan.buffers.size());
  std::iota(same_as.begin(), same_as.end(), 0);
  absl::flat_hash_set<Computation> seen;
  for (Step& step : plan.steps) {
    if (Communicates(step)) continue;
    ForEachAccess(step, [&](int& buffer, bool /*is_written*/) { buffer = same_as[buffer]; });
    Computation computation{step};
    ForEachAccess(computation.step, [&](int& buffer, bool is_written) {
      if (is_written) computation.result = std::exchange(buffer, -1);
    });
    const int result = computation.result;
    if (plan.buffers[result].replaces >= 0 || flow.replaced_by[result] >= 0) continue;
    const auto [earlier, is_new] = seen.insert(std::move(computation));
    if (is_new || plan.buffers[result].place != Buffer::Place::kArena) continue;
    same_as[result] = earlier->result;
    Note(plan, step, Fate::kSameAs, earlier->step.origins.back());
  }
}

}  // namespace

void NoteDeadNodes(Plan& plan, std::string_view reason) {
  std::vector<bool> accounted_for(plan.origins.size());
  for (const Step& step : plan.steps) {
    for (const int node : step.origins) accounted_for[node] = true;
  }
  for (const runtime::Receipt& receipt : plan.receipts) {
    if (receipt.fate == Fate::kSameAs || receipt.fate == Fate::kDead) accounted_for[receipt.node] = true;
  }
  for (int node = 0; node < std::ssize(plan.origins); ++node) {
    if (!accounted_for[node]) plan.receipts.push_back({.fate = Fate::kDead, .node = node, .reason = reason});
  }
}

void RemoveDeadCode(Plan& plan) {
  std::vector<bool> needed;
  for (const Buffer& buffer : plan.buffers) needed.push_back(buffer.place == Buffer::Place::kArgument);
  const auto is_dead = [&](int buffer) { return !needed[buffer]; };
  std::vector<int> live_steps;
  for (int index = static_cast<int>(plan.steps.size()) - 1; index >= 0; --index) {
    Step& step = plan.steps[index];
    std::vector<int> writes = WritesOf(step);
    // Other ranks may need what this one does not.
    if (!Communicates(step)) {
      const size_t dead_writes = std::erase_if(writes, is_dead);
      if (writes.empty()) continue;
      if (dead_writes > 0) step = PartOf(step, kernel::WithoutStores(*KernelOf(step), is_dead), /*is_main=*/true);
    }
    for (const int buffer : ReadsOf(step)) needed[buffer] = true;
    for (const int buffer : writes) {
      if (const int old = plan.buffers[buffer].replaces; old >= 0) needed[old] = true;
    }
    live_steps.push_back(index);
  }
  std::ranges::reverse(live_steps);
  ReorderSteps(plan, live_steps);
}

void Simplify(Plan& plan) {
  MergeCommonSubexpressions(plan);
  RemoveDeadCode(plan);
}

}  // namespace nnc::compiler
