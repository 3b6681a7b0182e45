#include "nnc/runtime/reference_backend.h"

#include <utility>

#include "nnc/kernel/evaluator.h"

namespace nnc::runtime {
namespace {

class EvaluatedPlan : public Executable {
 public:
  explicit EvaluatedPlan(std::shared_ptr<const Plan> plan)
      : plan_(std::move(plan)), addresses_(plan_->buffers.size()) {}

  size_t workspace_bytes() const override { return plan_->arena_bytes; }

  void Run(const Bindings& bindings, Tap* tap) override {
    for (size_t i = 0; i < addresses_.size(); ++i) addresses_[i] = AddressOf(plan_->buffers[i], bindings);
    for (int step = 0; step < std::ssize(plan_->steps); ++step) {
      const auto& kernel = std::get<kernel::Kernel>(plan_->steps[step].work);
      if (tap != nullptr) tap->BeforeStep(*plan_, step, bindings);
      if (const auto fault = kernel::Evaluate(kernel, addresses_)) FailWith(*plan_, kernel, *fault);
      if (tap != nullptr) tap->AfterStep(*plan_, step, bindings);
    }
  }

 private:
  std::shared_ptr<const Plan> plan_;
  std::vector<void*> addresses_;
};

}  // namespace

std::unique_ptr<Executable> ReferenceBackend::Prepare(std::shared_ptr<const Plan> plan,
                                                      const PlanOptions& /*options*/) {
  return std::make_unique<EvaluatedPlan>(std::move(plan));
}

}  // namespace nnc::runtime
