#include <memory>

#include "absl/strings/str_cat.h"
#include "models/deploy/predictor.h"
#include "models/io/safetensors.h"
#include "models/zoo/zoo.h"
#include "nnc/core/host_pool.h"
#include "nnc/ops/arithmetic.h"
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

// The peers read the weights from the same file, and the sample from another.
Trial Inference(const std::string& workload, Module (*make)(), const Dims& shape) {
  const auto prepare = [=](const std::string& folder) {
    const Module model = make();
    Dims batch = shape;
    batch[0] = 8;
    model(Randn(batch));  // So that batch norm has statistics of its own.
    const Tensor x = Randn(shape);
    Export(model, {x}, folder + "/model.safetensors");
    Save({{"x", x}}, folder + "/sample.safetensors");
  };
  const auto make_job = [](const std::string& folder, const Settings& settings) {
    const Predictor model(folder + "/model.safetensors", {.device = settings.device});
    const Tensor x = Load(folder + "/sample.safetensors", settings.device).at("x");
    return Job{.run = [=] { model(x); }, .digest = [=] { return Sum(Abs(model(x))).Item<double>(); }};
  };
  return {.name = "infer-" + workload,
          .prepare = prepare,
          .make = make_job,
          .peers = {{"torch openblas eager", "torch_openblas", "torch_inference.py", {"--mode=eager"}},
                    {"torch openblas frozen", "torch_openblas", "torch_inference.py", {"--mode=frozen"}},
                    {"torch mkl eager", "torch_mkl", "torch_inference.py", {"--mode=eager"}},
                    {"torch mkl frozen", "torch_mkl", "torch_inference.py", {"--mode=frozen"}}}};
}

}  // namespace

std::vector<Trial> DeploymentTrials() {
  return {{.name = "load-checkpoint",
           .prepare = WriteCheckpoint,
           .make = LoadCheckpoint,
           .peers = {{"safetensors", "readers", "checkpoint_trial.py"}}},
          Inference("mlp-small", [] { return zoo::Mlp({128, 10}); }, {1, 784}),
          Inference("cnn", zoo::Cnn, {1, 1, 28, 28})};
}

}  // namespace nnc::bench
