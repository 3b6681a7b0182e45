#include <algorithm>
#include <optional>
#include <utility>

#include "nnc/compiler/cost.h"
#include "nnc/compiler/dataflow.h"
#include "nnc/compiler/passes.h"
#include "nnc/compiler/substitute.h"

namespace nnc::compiler {
namespace {

using kernel::Kernel;
using runtime::Plan;
using runtime::Step;

class Inliner {
 public:
  explicit Inliner(Plan& plan) : plan_(plan), flow_(plan) {}

  // Going forward, a producer has taken in all that it will before its own turn comes.
  void Run() {
    for (Step& step : plan_.steps) {
      if (CanMove(step)) Consider(step);
    }
  }

 private:
  struct Option {
    int reader;
    Kernel kernel;
    double extra_cost;
  };

  // Whether it is a plain map that gives the same values wherever it runs. Commits come last, so what only they
  // overwrite stays as it is.
  bool CanMove(Step& step) const {
    const Kernel* kernel = KernelOf(step);
    if (kernel == nullptr || InnerCount(*kernel) > 1 || kernel->code.back().op != kernel::Op::kStore) return false;
    const int result = kernel->code.back().buffer;
    if (WritesOf(step).size() > 1 || plan_.buffers[result].replaces >= 0 || flow_.replaced_by[result] >= 0)
      return false;
    return std::ranges::all_of(ReadsOf(step), [&](int buffer) {
      const int next = flow_.replaced_by[buffer];
      return next < 0 || plan_.steps[flow_.writer[next]].commits;
    });
  }

  std::optional<Option> Try(Step& producer, int reader) {
    Step& step = plan_.steps[reader];
    // A commit that read other lasting state could have to run both before and after that state's own commit.
    if (KernelOf(step) == nullptr || step.commits || TooLargeTogether(producer, step)) return std::nullopt;
    std::optional<Kernel> kernel = Substitute(*KernelOf(producer), *KernelOf(step));
    if (!kernel || kernel->code.size() > kMaxFusedInstructions) return std::nullopt;
    const double extra_cost = EstimateCost(*kernel) - EstimateCost(*KernelOf(step));
    return Option{reader, *std::move(kernel), extra_cost};
  }

  void Consider(Step& producer) {
    const Kernel& kernel = *KernelOf(producer);
    const int result = kernel.code.back().buffer;
    // A reader might use only some elements, and so skip the checks of the others.
    if (Contains(kernel, kernel::Op::kCheckIndex)) return;

    std::vector<Option> options;
    double extra_cost = 0;
    for (const int reader : flow_.readers[result]) {
      if (std::optional<Option> option = Try(producer, reader)) {
        extra_cost += option->extra_cost;
        options.push_back(*std::move(option));
      }
    }
    const bool can_vanish =
        options.size() == flow_.readers[result].size() && plan_.buffers[result].place == runtime::Buffer::Place::kArena;
    const bool should_vanish = can_vanish && extra_cost <= EstimateCost(kernel);
    for (Option& option : options) {
      if (!should_vanish && option.extra_cost >= 0) continue;
      plan_.steps[option.reader].work = std::move(option.kernel);
      Absorb(plan_, plan_.steps[option.reader], producer, runtime::Receipt::Fate::kInlined);
    }
    // Frees the code at once, since a long chain would otherwise hold a copy at every link.
    if (should_vanish) producer = {};
  }

  Plan& plan_;
  Dataflow flow_;  // The readers of a buffer go stale only after its writer's turn.
};

}  // namespace

void InlineMaps(Plan& plan) {
  Inliner(plan).Run();
  RemoveDeadCode(plan);
}

}  // namespace nnc::compiler
