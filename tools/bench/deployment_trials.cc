#include <cmath>
#include <memory>

#include "absl/strings/str_cat.h"
#include "models/io/safetensors.h"
#include "nnc/core/host_pool.h"
#include "nnc/ops/random.h"
#include "nnc/ops/reduction.h"
#include "tools/bench/trials.h"

namespace nnc::bench {
namespace {

// 500 MB of f32, in the shapes of a transformer's blocks.
void WriteCheckpoint(const std::string& folder) {
  constexpr int kMatrices = 53;
  const Tensor weight = Rand({3072, 768});
  const Tensor bias = Rand({3072});
  TensorMap tensors;
  for (int i = 0; i < kMatrices; ++i) {
    tensors[absl::StrCat(i, ".weight")] = weight;
    tensors[absl::StrCat(i, ".bias")] = bias;
  }
  Save(tensors, folder + "/checkpoint.safetensors");
}

Job LoadCheckpoint(const std::string& folder, const Settings& settings) {
  const auto loaded = std::make_shared<TensorMap>();
  return {.run = [=] { *loaded = Load(folder + "/checkpoint.safetensors", settings.device); },
          .digest =
              [=] {
                double sum = 0;
                for (const auto& [name, tensor] : *loaded) sum += Sum(tensor).Item<double>();
                return sum;
              },
          // A program loads into memory that it has not used before.
          .reset =
              [=] {
                loaded->clear();
                ReleaseHostCache();
              }};
}

}  // namespace

std::vector<Trial> DeploymentTrials() {
  return {{.name = "load-checkpoint",
           .prepare = WriteCheckpoint,
           .make = LoadCheckpoint,
           .peers = {{"safetensors", "readers", "checkpoint_trial.py"}}}};
}

}  // namespace nnc::bench
