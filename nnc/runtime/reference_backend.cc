#include "nnc/runtime/reference_backend.h"

#include <utility>

#include "nnc/kernel/evaluator.h"
#include "nnc/runtime/channel.h"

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
      if (tap != nullptr) tap->BeforeStep(*plan_, step, bindings);
      if (const auto* kernel = std::get_if<kernel::Kernel>(&plan_->steps[step].work)) {
        if (const auto fault = kernel::Evaluate(*kernel, addresses_)) FailWith(*plan_, *kernel, *fault);
      } else {
        Communicate(*plan_, std::get<Collective>(plan_->steps[step].work), bindings);
      }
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
