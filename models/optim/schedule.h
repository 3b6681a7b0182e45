// Learning-rate schedules. Each maps the number of steps taken so far to a factor, and has no state to save.
//
//   const nnc::Schedule schedule = nnc::WarmUpSchedule(100, nnc::CosineSchedule(900));
//   for (int64_t i = 0; i < 1000; ++i) {
//     optimizer.SetLrFactor(schedule(i));
//     step(x, y);
//   }

#ifndef MODELS_OPTIM_SCHEDULE_H_
#define MODELS_OPTIM_SCHEDULE_H_

#include <cstdint>
#include <functional>

#include "nnc/core/error.h"

namespace nnc {

using Schedule = std::function<double(int64_t step)>;

Schedule ConstantSchedule(double factor = 1);

// Multiplies by `gamma` after every `period` steps, as StepLR does.
Schedule StepSchedule(int64_t period, double gamma = 0.1, Location where = Location::current());

// The same without the stairs: gamma^(step / period). With a period of 1 both are ExponentialLR.
Schedule ExponentialSchedule(int64_t period, double gamma, Location where = Location::current());

// Half a cosine from 1 down to `last` over `steps`, as in CosineAnnealingLR. It then stays there.
Schedule CosineSchedule(int64_t steps, double last = 0, Location where = Location::current());

// A line from `first` up to 1 over `steps`, as in LinearLR. `then` follows, from its own step 0.
Schedule WarmUpSchedule(int64_t steps, Schedule then = ConstantSchedule(), double first = 0,
                        Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_OPTIM_SCHEDULE_H_
