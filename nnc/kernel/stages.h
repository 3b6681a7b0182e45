// Orders a kernel's code into loops. For each outer point, a back end runs
//
//   for (const Stage& stage : Stages(kernel)) {
//     run stage.once;
//     if (!stage.loop.empty()) for (each inner point) run stage.loop;
//   }

#ifndef NNC_KERNEL_STAGES_H_
#define NNC_KERNEL_STAGES_H_

#include <vector>

#include "nnc/kernel/kernel.h"

namespace nnc::kernel {

struct Stage {
  // What does not vary along the inner axes. The values stay available to all later code.
  std::vector<Id> once;
  // What does. A reduction here takes in one term, and its result is available after the loop. Other values end with
  // the loop: a later one that needs them lists them again.
  std::vector<Id> loop;
};

// Stores stand last in the last loop, or last of all, so none comes before a load of the same element.
std::vector<Stage> Stages(const Kernel& kernel);

}  // namespace nnc::kernel

#endif  // NNC_KERNEL_STAGES_H_
