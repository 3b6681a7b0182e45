#include <algorithm>
#include <optional>
#include <string_view>
#include <utility>

#include "nnc/compiler/cost.h"
#include "nnc/compiler/dataflow.h"
#include "nnc/compiler/passes.h"
#include "nnc/compiler/refusals.h"
#include "nnc/compiler/substitute.h"

namespace nnc::compiler {
namespace {

using kernel::Kernel;
using runtime::Plan;
using runtime::Step;

class Inliner {
 public:
  Inliner(Plan& plan, Refusals* refusals) : plan_(plan), flow_(plan), refusals_(refusals) {}

  // Going forward, a producer has taken in all that it will before its own turn comes.
  void Run() {
    for (Step& step : plan_.steps) {
      if (!IsMap(step)) continue;
      if (const std::string_view reason = WhyPinned(step); reason.empty()) {
        Consider(step);
      } else if (refusals_ != nullptr) {
        for (const int result : WritesOf(step)) {
          for (const int reader : flow_.readers[result]) Refuse(result, reader, reason);
        }
      }
    }
  }

 private:
  struct Option {
    int reader;
    Substituted code;
    double extra_cost;
  };

  static bool IsMap(Step& step) {
    const Kernel* kernel = KernelOf(step);
    return kernel != nullptr && InnerCount(*kernel) == 1 && kernel->code.back().op == kernel::Op::kStore;
  }

  // Nothing if the map gives the same values wherever it runs. Commits come last, so what only they overwrite stays as
  // it is.
  std::string_view WhyPinned(Step& step) const {
    const int result = KernelOf(step)->code.back().buffer;
    if (WritesOf(step).size() > 1) return "the producer has several results";
    if (plan_.buffers[result].replaces >= 0 || flow_.replaced_by[result] >= 0) return "it is changed in place";
    for (const int buffer : ReadsOf(step)) {
      const int next = flow_.replaced_by[buffer];
      if (next >= 0 && !plan_.steps[flow_.writer[next]].commits) return "what it is made from is changed in place";
    }
    if (Contains(*KernelOf(step), kernel::Op::kCheckIndex)) {
      return "the producer checks indices, and a reader of only some elements would skip the other checks";
    }
    return {};
  }

  std::nullopt_t Refuse(int result, int reader, std::string_view reason) {
    if (refusals_ != nullptr) refusals_->NoteNotInlined(result, plan_.steps[reader], reason);
    return std::nullopt;
  }

  std::optional<Option> Try(Step& producer, int reader) {
    Step& step = plan_.steps[reader];
    const int result = KernelOf(producer)->code.back().buffer;
    if (KernelOf(step) == nullptr) return std::nullopt;
    // A commit that read other lasting state could have to run both before and after that state's own commit.
    if (step.commits) return Refuse(result, reader, "the reader writes lasting state");
    if (TooLargeTogether(producer, step)) return Refuse(result, reader, kTooLarge);
    std::optional<Substituted> code = Substitute(*KernelOf(producer), *KernelOf(step));
    if (!code) return Refuse(result, reader, "its addresses are computed or masked, or cut across the value's axes");
    if (code->kernel.code.size() > kMaxFusedInstructions) return Refuse(result, reader, kTooLarge);
    const double extra_cost = EstimateCost(code->kernel) - EstimateCost(*KernelOf(step));
    return Option{reader, *std::move(code), extra_cost};
  }

  void Consider(Step& producer) {
    const Kernel& kernel = *KernelOf(producer);
    const int result = kernel.code.back().buffer;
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
      if (!should_vanish && option.extra_cost >= 0) {
        Refuse(result, option.reader,
               can_vanish ? "doing so in all its readers would cost more than storing it once"
                          : "it has to be stored anyway, and loading it is cheaper");
        continue;
      }
      Step& reader = plan_.steps[option.reader];
      reader.work = std::move(option.code.kernel);
      for (const int node : option.code.dead_origins) std::erase(reader.origins, node);
      Absorb(plan_, reader, producer, runtime::Receipt::Fate::kInlined);
    }
    // Frees the code at once, since a long chain would otherwise hold a copy at every link.
    if (should_vanish) producer = {};
  }

  Plan& plan_;
  Dataflow flow_;  // The readers of a buffer go stale only after its writer's turn.
  Refusals* refusals_;
};

}  // namespace

void InlineMaps(Plan& plan, Refusals* refusals) {
  Inliner(plan, refusals).Run();
  RemoveDeadCode(plan);
}

}  // namespace nnc::compiler
