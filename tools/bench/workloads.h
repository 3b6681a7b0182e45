// The benchmark's workloads: training steps on one batch of random data. torch_workloads.py is their exact definition.

#ifndef TOOLS_BENCH_WORKLOADS_H_
#define TOOLS_BENCH_WORKLOADS_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "models/layers/module.h"
#include "nnc/core/layout.h"
#include "nnc/dynamic/compile.h"
#include "tools/bench/measurement.h"

namespace nnc::bench {

struct Workload {
  std::string_view name;
  Module (*make)();
  Dims input;
};

std::vector<Workload> Workloads();
std::vector<std::string> WorkloadNames();

Measurement MeasureWorkload(const std::string& name, const Settings& settings);
// The time of each step of its plan, as ProfileReport has it.
std::string ProfileWorkload(const std::string& name, const Settings& settings, bool json);
// Its plan, with the code of each kernel.
std::string ListPlan(const std::string& name, const Settings& settings);

// Normal inputs, channels-last if they are images, and a label among ten classes for each. They are drawn on the host,
// so that no part of the compiler's start-up slips in before the first step.
struct RandomBatch {
  RandomBatch(const Dims& shape, Device device);

  Tensor x;
  Tensor y;
};

// The median time of each step of the plan, over as many calls of `call` as fit in `seconds`.
std::vector<double> TimePlanSteps(PlanCache& plans, const std::function<void()>& call, double seconds);

}  // namespace nnc::bench

#endif  // TOOLS_BENCH_WORKLOADS_H_
