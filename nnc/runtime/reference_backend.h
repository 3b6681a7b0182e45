// The back end of Device::Reference(): every kernel as it was lowered, on the scalar evaluator.

#ifndef NNC_RUNTIME_REFERENCE_BACKEND_H_
#define NNC_RUNTIME_REFERENCE_BACKEND_H_

#include "nnc/runtime/backend.h"

namespace nnc::runtime {

// Tests of the compiler derive from it, to run fused plans without generating code.
class ReferenceBackend : public HostBackend {
 public:
  Device device() const override { return Device::Reference(); }
  bool WantsFusion() const override { return false; }
  bool Supports(const command::LibraryCall& /*call*/) const override { return false; }
  int64_t ReductionChunks(const kernel::Kernel& /*kernel*/, const PlanOptions& /*options*/) const override { return 1; }
  std::unique_ptr<Executable> Prepare(std::shared_ptr<const Plan> plan, const PlanOptions& options) override;
};

}  // namespace nnc::runtime

#endif  // NNC_RUNTIME_REFERENCE_BACKEND_H_
