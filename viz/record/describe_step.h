// One step of a plan as a record: what it computes, how data moves through it, and how much work that is.

#ifndef VIZ_RECORD_DESCRIBE_STEP_H_
#define VIZ_RECORD_DESCRIBE_STEP_H_

#include "nnc/runtime/plan.h"
#include "viz/record/program.h"

namespace nnc::record {

Kernel DescribeStep(const runtime::Plan& plan, const runtime::Step& step);

}  // namespace nnc::record

#endif  // VIZ_RECORD_DESCRIBE_STEP_H_
