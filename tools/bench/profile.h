// Where the time of a compiled step goes, plan step by plan step.

#ifndef TOOLS_BENCH_PROFILE_H_
#define TOOLS_BENCH_PROFILE_H_

#include <chrono>
#include <string>
#include <vector>

#include "nnc/runtime/backend.h"
#include "nnc/runtime/plan.h"

namespace nnc::bench {

// Times each step of the runs that it taps. If the plan changes, it starts anew.
class StepTimer : public runtime::Tap {
 public:
  void BeforeStep(const runtime::Plan& plan, int step, const runtime::Bindings& bindings) override;
  void AfterStep(const runtime::Plan& plan, int step, const runtime::Bindings& bindings) override;

  // By step.
  std::vector<double> MedianSeconds() const;

 private:
  const runtime::Plan* plan_ = nullptr;
  std::chrono::steady_clock::time_point start_;
  std::vector<std::vector<double>> seconds_;
};

// The arithmetic of the step's products and convolutions, with a multiply-add as two.
double ContractionFlops(const runtime::Step& step);
// The bytes that it reads plus those that it writes, each counted once, and without a tile loop's scratch.
int64_t BytesMoved(const runtime::Plan& plan, const runtime::Step& step);

// A row for each step and totals by kind, or with `json` a line for each step.
std::string ProfileReport(const runtime::Plan& plan, const std::vector<double>& step_seconds, bool json);

}  // namespace nnc::bench

#endif  // TOOLS_BENCH_PROFILE_H_
