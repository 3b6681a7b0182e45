#include "models/optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "absl/strings/str_cat.h"

namespace nnc {
namespace {

void RequireSteps(int64_t steps, int64_t least, Location where) {
  if (steps < least) throw Error(absl::StrCat("schedule: the steps must be at least ", least, ", not ", steps), where);
}

double Progress(int64_t step, int64_t steps) {
  return std::clamp(static_cast<double>(step) / static_cast<double>(steps), 0.0, 1.0);
}

}  // namespace

Schedule ConstantSchedule(double factor) {
  return [factor](int64_t /*step*/) { return factor; };
}

Schedule StepSchedule(int64_t period, double gamma, Location where) {
  RequireSteps(period, 1, where);
  return [=](int64_t step) {
    const int64_t periods = step / period;
    return std::pow(gamma, periods);
  };
}

Schedule ExponentialSchedule(int64_t period, double gamma, Location where) {
  RequireSteps(period, 1, where);
  return [=](int64_t step) { return std::pow(gamma, static_cast<double>(step) / static_cast<double>(period)); };
}

Schedule CosineSchedule(int64_t steps, double last, Location where) {
  RequireSteps(steps, 1, where);
  return
      [=](int64_t step) { return std::lerp(last, 1.0, (1 + std::cos(std::numbers::pi * Progress(step, steps))) / 2); };
}

Schedule WarmUpSchedule(int64_t steps, Schedule then, double first, Location where) {
  RequireSteps(steps, 0, where);
  return [steps, first, then = std::move(then)](int64_t step) {
    return step < steps ? std::lerp(first, 1.0, Progress(step, steps)) : then(step - steps);
  };
}

}  // namespace nnc
