#include <memory>

#include "absl/strings/str_cat.h"
#include "models/layers/layers.h"
#include "models/optim/adam.h"
#include "models/train/learner.h"
#include "nnc/ops/random.h"
#include "tools/bench/trials.h"
#include "tools/bench/workloads.h"

namespace nnc::bench {
namespace {

// The digest is the loss after one step, which the sum of the gradients has gone into.
Trial::MakeJob Steps(const Workload& workload, int replicas) {
  return [=](const std::string& /*folder*/, const Settings& settings) {
    Seed(0);
    const RandomBatch batch(workload.input, settings.device);
    const LearnerOptions options = {
        .loss = CrossEntropyLoss(),
        .optimizer = [](const Module& model) { return std::make_unique<AdamW>(model, AdamWOptions{.lr = 1e-4}); },
        .device = settings.device,
        .replicas = replicas};
    const auto learner = std::make_shared<Learner>(workload.make(), std::vector<TensorSpec>{batch.x}, options);
    const auto step = [=] { return learner->Fit(batch.x, batch.y).Item<double>(); };
    step();
    return Job{.run = step, .digest = [loss = step()] { return loss; }};
  };
}

}  // namespace

std::vector<Trial> ReplicaTrials() {
  std::vector<Trial> trials;
  for (const Workload& workload : Workloads()) {
    trials.push_back({.name = absl::StrCat("replicas-", workload.name),
                      .make = Steps(workload, 2),
                      .baseline_name = "one replica",
                      .baseline = Steps(workload, 1),
                      .tolerance = 2e-2});  // Batch norm sees half the batch.
  }
  return trials;
}

}  // namespace nnc::bench
