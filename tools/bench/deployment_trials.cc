#include <malloc.h>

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

// A program's first load gets new pages, which the system must clear. Later ones may reuse what has been freed.
Trial Loading(const std::string& name, bool reuses_memory) {
  const auto make_job = [=](const std::string& folder, const Settings& settings) {
    const auto loaded = std::make_shared<TensorMap>();
    const auto sum = [=] {
      double total = 0;
      for (const auto& [key, tensor] : *loaded) total += Sum(tensor).Item<double>();
      return total;
    };
    const auto drop = [=] {
      loaded->clear();
      if (reuses_memory) return;
      ReleaseHostCache();
      malloc_trim(0);
    };
    return Job{[=] { *loaded = Load(folder + "/checkpoint.safetensors", settings.device); }, sum, drop};
  };
  return {name, WriteCheckpoint, make_job, {{"safetensors", "readers", "checkpoint_trial.py"}}};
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
  return {Loading("load-checkpoint", /*reuses_memory=*/false), Loading("reload-checkpoint", /*reuses_memory=*/true),
          Inference("mlp-small", [] { return zoo::Mlp({128, 10}); }, {1, 784}),
          Inference("cnn", zoo::Cnn, {1, 1, 28, 28})};
}

}  // namespace nnc::bench
