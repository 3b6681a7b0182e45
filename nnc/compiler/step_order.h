// The dependencies between a plan's steps, and an order that respects them, kept up to date as steps are merged.

#ifndef NNC_COMPILER_STEP_ORDER_H_
#define NNC_COMPILER_STEP_ORDER_H_

#include <optional>
#include <vector>

#include "nnc/compiler/dataflow.h"

namespace nnc::compiler {

class StepOrder {
 public:
  // The plan's commits come after all its steps that can fail.
  StepOrder(const runtime::Plan& plan, const Dataflow& flow);

  // The step that `step` has become part of.
  int Find(int step);
  int position(int step) const { return position_[step]; }

  // Makes `first` part of the later step `second`, unless a third step has to run between them.
  bool TryMerge(int first, int second);
  // After a refusal, such a step, which may be the barrier; or -1 if too many stood between them to tell.
  int obstacle() const { return obstacle_; }

  // The steps that remain.
  std::vector<int> Sorted();

 private:
  using Edges = std::vector<std::vector<int>>;

  // The steps between the two that are reached from `from`, in order; nothing if a path through one leads to `to`.
  std::optional<std::vector<int>> Between(int from, int to, const Edges& edges);

  Edges before_;
  Edges after_;
  std::vector<int> merged_into_;
  std::vector<int> position_;
  int obstacle_ = -1;
};

}  // namespace nnc::compiler

#endif  // NNC_COMPILER_STEP_ORDER_H_
