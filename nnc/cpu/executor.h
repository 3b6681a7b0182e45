// Runs a plan as a flat list of prepared tasks.

#ifndef NNC_CPU_EXECUTOR_H_
#define NNC_CPU_EXECUTOR_H_

#include <memory>

#include "nnc/runtime/backend.h"

namespace nnc::cpu {

std::unique_ptr<runtime::Executable> MakeExecutor(std::shared_ptr<const runtime::Plan> plan,
                                                  const runtime::PlanOptions& options);

}  // namespace nnc::cpu

#endif  // NNC_CPU_EXECUTOR_H_
