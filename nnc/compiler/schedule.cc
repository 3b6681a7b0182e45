#include <algorithm>
#include <functional>
#include <queue>
#include <vector>

#include "nnc/compiler/dataflow.h"
#include "nnc/compiler/passes.h"

namespace nnc::compiler {
namespace {

using runtime::Buffer;
using runtime::Plan;

// Such as the partial results of a reduction, which then reads its input while that is in cache.
constexpr int64_t kNegligibleBytes = 2048;

// List scheduling. A step that needs hardly more memory than it frees runs as soon as it can, and so does one that
// brings on the start of a collective. The others keep their order.
class Scheduler {
 public:
  explicit Scheduler(const Plan& plan) : plan_(plan), barrier_(static_cast<int>(plan.steps.size())) {
    const Dataflow flow(plan);
    for (const std::vector<int>& readers : flow.readers) readers_left_.push_back(static_cast<int>(readers.size()));
    const std::vector<std::vector<int>> before = Predecessors(plan, flow);
    after_.resize(before.size());
    for (int step = 0; step <= barrier_; ++step) {
      waiting_for_.push_back(static_cast<int>(before[step].size()));
      for (const int earlier : before[step]) after_[earlier].push_back(step);
    }
  }

  std::vector<int> Run() {
    for (int step = 0; step <= barrier_; ++step) {
      if (waiting_for_[step] == 0) MakeReady(step);
    }
    std::vector<int> order;
    while (!urgent_.empty() || !ready_.empty()) {
      Queue& queue = urgent_.empty() ? ready_ : urgent_;
      const int step = queue.top();
      queue.pop();
      if (step != barrier_) {
        order.push_back(step);
        for (const int buffer : ReadsOf(plan_.steps[step])) --readers_left_[buffer];
      }
      for (const int next : after_[step]) {
        if (--waiting_for_[next] == 0) MakeReady(next);
      }
    }
    NNC_CHECK(order.size() == plan_.steps.size());
    return order;
  }

 private:
  using Queue = std::priority_queue<int, std::vector<int>, std::greater<>>;

  void MakeReady(int step) { (IsUrgent(step) ? urgent_ : ready_).push(step); }

  bool IsUrgent(int step) const {
    if (step == barrier_ || StartsCollective(step)) return true;
    if (Communicates(plan_.steps[step])) return false;
    const bool is_kernel = std::holds_alternative<kernel::Kernel>(plan_.steps[step].work);
    return Growth(plan_.steps[step]) <= (is_kernel ? kNegligibleBytes : 0) ||
           std::ranges::any_of(after_[step], [&](int next) { return next != barrier_ && StartsCollective(next); });
  }

  bool StartsCollective(int step) const {
    const auto* collective = std::get_if<runtime::Collective>(&plan_.steps[step].work);
    return collective != nullptr && collective->phase == runtime::Collective::Phase::kStart;
  }

  int64_t Growth(const runtime::Step& step) const {
    const auto arena_bytes = [&](int index) {
      const Buffer& buffer = plan_.buffers[index];
      return buffer.place == Buffer::Place::kArena ? buffer.bytes() : 0;
    };
    int64_t growth = 0;
    for (const int buffer : WritesOf(step)) growth += plan_.buffers[buffer].replaces < 0 ? arena_bytes(buffer) : 0;
    for (const int buffer : ReadsOf(step)) growth -= readers_left_[buffer] == 1 ? arena_bytes(buffer) : 0;
    return growth;
  }

  const Plan& plan_;
  int barrier_;
  std::vector<std::vector<int>> after_;
  std::vector<int> waiting_for_;
  std::vector<int> readers_left_;
  Queue urgent_;
  Queue ready_;
};

}  // namespace

void Schedule(Plan& plan) { ReorderSteps(plan, Scheduler(plan).Run()); }

}  // namespace nnc::compiler
