#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/compiler/cost.h"
#include "nnc/compiler/dataflow.h"
#include "nnc/compiler/join.h"
#include "nnc/compiler/passes.h"
#include "nnc/compiler/refusals.h"
#include "nnc/compiler/step_order.h"
#include "nnc/kernel/builder.h"

namespace nnc::compiler {
namespace {

using kernel::Kernel;
using runtime::Plan;
using runtime::Step;

// How many earlier readers of a buffer to try, and how many steps away. Joining distant readers would make one of them
// hold its result for much longer.
constexpr int kMaxSiblings = 4;
constexpr int kMaxSiblingDistance = 64;

// Whether the kernel loads a new element of the buffer at every point.
bool Streams(const Kernel& kernel, int buffer) {
  return std::ranges::any_of(kernel.code, [&](const kernel::Instruction& code) {
    return code.buffer == buffer && IsPlainAccess(code) && Footprint(kernel, code.map) == PointCount(kernel);
  });
}

// One order of axes may not suit both parts.
bool TransposesMore(const Kernel& joined, const Kernel& first, const Kernel& second) {
  return std::ranges::any_of(joined.code, [&](const auto& code) { return IsTransposed(joined, code); }) &&
         EstimateCost(joined) > EstimateCost(first) + EstimateCost(second);
}

class Merger {
 public:
  Merger(Plan& plan, bool only_sibling_reductions, Refusals* refusals)
      : plan_(plan),
        only_sibling_reductions_(only_sibling_reductions),
        refusals_(refusals),
        flow_(plan),
        order_(plan, flow_) {}

  void Run() {
    // Commits first: an update that had joined a step before the last check would have to be stored, and then copied.
    for (int step = 0; step < std::ssize(plan_.steps) && !only_sibling_reductions_; ++step) {
      while (plan_.steps[step].commits && MergeWithUpdate(step)) {
      }
    }
    for (int step = 0; step < std::ssize(plan_.steps); ++step) {
      while (MergeOnce(step)) {
      }
    }
    ReorderSteps(plan_, order_.Sorted());
  }

 private:
  const Kernel* Candidate(int step) {
    const Kernel* kernel = KernelOf(plan_.steps[step]);
    if (kernel == nullptr || Contains(*kernel, kernel::Op::kStoreAdd)) return nullptr;
    return only_sibling_reductions_ && InnerCount(*kernel) == 1 ? nullptr : kernel;
  }

  // Merges a commit with an element-wise kernel that feeds it.
  bool MergeWithUpdate(int step) {
    return std::ranges::any_of(ReadsOf(plan_.steps[step]), [&](int buffer) {
      if (flow_.writer[buffer] < 0) return false;
      const int writer = order_.Find(flow_.writer[buffer]);
      const Kernel* update = Candidate(writer);
      return update != nullptr && InnerCount(*update) == 1 && writer < step && TryMerge(writer, step, buffer);
    });
  }

  // Merges the step that has taken in `original` with one of the steps before that.
  bool MergeOnce(int original) {
    const int step = order_.Find(original);
    const bool is_candidate = Candidate(step) != nullptr;
    if (!is_candidate && refusals_ == nullptr) return false;
    const std::vector<int> reads = ReadsOf(plan_.steps[step]);
    for (const int buffer : reads) {
      const int writer = flow_.writer[buffer];
      if (only_sibling_reductions_ || writer < 0) continue;
      if (TryMerge(order_.Find(writer), step, buffer)) return true;
      if (refusals_ != nullptr) refusals_->NoteNotMerged(buffer, plan_.steps[step], LastRefusal());
    }
    return is_candidate &&
           std::ranges::any_of(reads, [&](int buffer) { return MergeWithSibling(original, step, buffer); });
  }

  bool MergeWithSibling(int original, int step, int buffer) {
    if (!Streams(*Candidate(step), buffer)) return false;
    const std::vector<int>& readers = flow_.readers[buffer];
    auto reader = std::ranges::lower_bound(readers, original);
    for (int tried = 0; tried < kMaxSiblings && reader != readers.begin(); ++tried) {
      if (original - *--reader > kMaxSiblingDistance) break;
      const int sibling = order_.Find(*reader);
      if (Candidate(sibling) != nullptr && Streams(*Candidate(sibling), buffer) && TryMerge(sibling, step, buffer)) {
        return true;
      }
    }
    return false;
  }

  bool Refuse(std::string_view reason) {
    refusal_ = reason;
    return false;
  }

  std::string LastRefusal() const {
    if (!refusal_.empty()) return std::string(refusal_);
    const int obstacle = order_.obstacle();
    if (obstacle < 0) return "too many kernels stand between them to tell whether they could run as one";
    if (obstacle == std::ssize(plan_.steps)) return "lasting state is written only after all indices have been checked";
    return absl::StrCat("another kernel (", Describe(plan_, plan_.steps[obstacle]), ") has to run between them");
  }

  bool TryMerge(int first, int second, int link) {
    if (first == second) return Refuse("they are one kernel already");
    // Refusals has its own words for the steps that are not kernels.
    if (Candidate(first) == nullptr) return Refuse("the producer scatters sums, so no element is whole until it ends");
    if (Candidate(second) == nullptr)
      return Refuse("the reader scatters sums, and such a kernel is joined to no other");
    if (order_.position(first) > order_.position(second)) std::swap(first, second);
    Step& from = plan_.steps[first];
    Step& into = plan_.steps[second];
    if (TooLargeTogether(from, into)) return Refuse(kTooLarge);
    // The first reduction's result may feed the second, which would then have two stages and could not be split.
    if (only_sibling_reductions_ && std::ranges::any_of(ReadsOf(into), [&](int buffer) {
          return flow_.writer[buffer] >= 0 && order_.Find(flow_.writer[buffer]) == first;
        })) {
      return false;
    }
    std::optional<Kernel> joined = Join(*KernelOf(from), *KernelOf(into), link, plan_.buffers, refusal_);
    if (!joined) return false;
    if (TransposesMore(*joined, *KernelOf(from), *KernelOf(into))) {
      return Refuse("they go through memory in different orders, so one kernel would be slower than two");
    }
    if (!order_.TryMerge(first, second)) return Refuse({});
    into.work = *std::move(joined);
    into.commits |= from.commits;
    Absorb(plan_, into, from, runtime::Receipt::Fate::kFused);
    from = {};
    DropPrivateStores(second);
    return true;
  }

  // A buffer whose readers have all joined its writer needs no memory, and no longer counts towards the kernel's size.
  void DropPrivateStores(int step) {
    Kernel& kernel = *KernelOf(plan_.steps[step]);
    kernel = kernel::WithoutStores(kernel, [&](int buffer) {
      return plan_.buffers[buffer].place == runtime::Buffer::Place::kArena && flow_.replaced_by[buffer] < 0 &&
             std::ranges::all_of(flow_.readers[buffer], [&](int reader) { return order_.Find(reader) == step; });
    });
  }

  Plan& plan_;
  bool only_sibling_reductions_;
  Refusals* refusals_;
  std::string_view refusal_;  // Of the last TryMerge; empty if it was for the order of the steps.
  Dataflow flow_;             // In terms of the steps before merging.
  StepOrder order_;
};

}  // namespace

void MergeKernels(Plan& plan, Refusals* refusals) {
  Merger(plan, /*only_sibling_reductions=*/false, refusals).Run();
  RemoveDeadCode(plan);
}

void MergeSiblingReductions(Plan& plan) { Merger(plan, /*only_sibling_reductions=*/true, nullptr).Run(); }

}  // namespace nnc::compiler
