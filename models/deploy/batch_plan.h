// A model compiled for one batch size, which any number of threads may run, each with any version of the weights.
// Private to this package.

#ifndef MODELS_DEPLOY_BATCH_PLAN_H_
#define MODELS_DEPLOY_BATCH_PLAN_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "models/layers/module_body.h"
#include "nnc/dynamic/recording.h"
#include "nnc/runtime/backend.h"

namespace nnc::deploy {

class BatchPlan {
 public:
  // `weights` are those of the recording's captured tensors that later runs may replace.
  BatchPlan(const Recording& recording, std::span<const Tensor> weights, Device device, int threads,
            std::optional<int64_t> max_workspace_bytes);

  // The inputs are on the device, with the recording's strides. `version` is positive, and tells the weights from all
  // others.
  TensorList Run(std::span<const Tensor> inputs, std::span<const Tensor> weights, int64_t version,
                 const std::stop_token& stop);

 private:
  // What one run at a time needs. Its workspace keeps the weights that the back end has packed.
  struct Instance {
    std::unique_ptr<runtime::Executable> executable;
    Tensor workspace;
    void* workspace_address = nullptr;
    std::vector<void*> arguments;
    int64_t version = 0;
  };
  // Weight number `weight`, or else a tensor that never changes.
  struct Captured {
    int weight = -1;
    Tensor fixed;
  };

  std::unique_ptr<Instance> TakeInstance();

  runtime::Backend& backend_;
  runtime::PlanOptions options_;
  std::shared_ptr<const runtime::Plan> plan_;
  std::vector<Captured> captured_;
  std::vector<command::TensorType> outputs_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Instance>> idle_;
};

}  // namespace nnc::deploy

#endif  // MODELS_DEPLOY_BATCH_PLAN_H_
