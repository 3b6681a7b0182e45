#include "tools/bench/workloads.h"

#include <algorithm>
#include <chrono>
#include <numeric>
#include <random>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "models/optim/adam.h"
#include "models/zoo/zoo.h"
#include "nnc/ops/loss.h"
#include "tools/bench/profile.h"
#include "viz/guard/guard.h"

namespace nnc::bench {
namespace {

constexpr int64_t kClasses = 10;

Workload Find(const std::string& name) {
  for (const Workload& workload : Workloads()) {
    if (workload.name == name) return workload;
  }
  Fail(absl::StrCat("there is no workload named \"", name, "\""));
}

class Training {
 public:
  Training(const std::string& name, const Settings& settings) : Training(Find(name), settings) {}

  // Returns the last loss.
  double Run(int steps) {
    Tensor loss;
    for (int i = 0; i < steps; ++i) loss = eager_ ? Step(batch_.x, batch_.y) : compiled_(this, batch_.x, batch_.y);
    return loss.Item();
  }

  // After enough steps for the plan to have settled.
  PlanCache& WarmPlans() {
    if (eager_) Fail("eager mode has no plan; use --mode compile");
    Run(4);
    return compiled_;
  }

 private:
  Training(const Workload& workload, const Settings& settings)
      : eager_(settings.mode == "eager"),
        on_device_(settings.device),
        batch_(workload.input, settings.device),
        model_(workload.make()),
        optimizer_(model_, {.lr = 1e-4}) {}

  Tensor Step(const Tensor& x, const Tensor& y) {
    Tensor loss = CrossEntropy(model_(x), y);
    optimizer_.Minimize(loss);
    return loss;
  }

  bool eager_;
  // As in `nnc train`.
  NanGuard guard_{{.folder = {}}};
  OnDevice on_device_;
  RandomBatch batch_;
  Module model_;
  AdamW optimizer_;
  Compiled<decltype(std::mem_fn(&Training::Step))> compiled_ = Compile(std::mem_fn(&Training::Step));
};

}  // namespace

std::vector<Workload> Workloads() {
  return {
      {"mlp-small", [] { return zoo::Mlp({128, kClasses}); }, {64, 784}},
      {"mlp-wide", [] { return zoo::Mlp({2048, 2048, kClasses}); }, {256, 1024}},
      {"cnn", zoo::Cnn, {128, 1, 28, 28}},
      {"resnet20", zoo::ResNet20, {64, 3, 32, 32}},
  };
}

std::vector<std::string> WorkloadNames() {
  std::vector<std::string> names;
  for (const Workload& workload : Workloads()) names.emplace_back(workload.name);
  return names;
}

Measurement MeasureWorkload(const std::string& name, const Settings& settings) {
  Training training(name, settings);
  return Measure(name, settings, [&](int steps) { return training.Run(steps); });
}

std::string ProfileWorkload(const std::string& name, const Settings& settings, bool json) {
  Training training(name, settings);
  PlanCache& plans = training.WarmPlans();
  const std::vector<double> seconds = TimePlanSteps(plans, [&] { training.Run(1); }, settings.seconds / 2);
  std::string report = ProfileReport(plans.plan(), seconds, json);
  if (json) return report;

  Settings untapped = settings;
  untapped.seconds /= 2;
  const double whole_ms = Measure(name, untapped, [&](int steps) { return training.Run(steps); }).step_ms;
  return absl::StrFormat(
      "%s: %.3f ms in the plan's steps, timed one by one; %.3f ms for a whole call; arena %.1f MiB\n\n%s", name,
      std::reduce(seconds.begin(), seconds.end()) * 1e3, whole_ms, plans.plan().arena_bytes / 1048576.0, report);
}

std::string ListPlan(const std::string& name, const Settings& settings) {
  Training training(name, settings);
  return absl::StrCat(name, ": ", ToString(training.WarmPlans().plan()));
}

RandomBatch::RandomBatch(const Dims& shape, Device device) {
  CheckShape(shape);
  std::mt19937 random(0);
  std::vector<float> inputs(ElementCount(shape));
  std::ranges::generate(inputs, [&, normal = std::normal_distribution<float>()]() mutable { return normal(random); });
  std::vector<int64_t> labels(shape[0]);
  std::ranges::generate(labels, [&] { return random() % kClasses; });
  x = shape.size() == 4 ? FromData(inputs, {shape[0], shape[2], shape[3], shape[1]}, device).Permute({0, 3, 1, 2})
                        : FromData(inputs, shape, device);
  x.SetName("x");
  y = FromData(labels, {shape[0]}, device).SetName("y");
}

std::vector<double> TimePlanSteps(PlanCache& plans, const std::function<void()>& call, double seconds) {
  StepTimer timer;
  plans.SetTap(&timer);
  const absl::Cleanup untap = [&] { plans.SetTap(nullptr); };
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  do {
    call();
  } while (std::chrono::steady_clock::now() < end);
  return timer.MedianSeconds();
}

}  // namespace nnc::bench
