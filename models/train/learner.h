// Learner: a model with its loss and its optimiser, on one device or as replicas on several.
//
//   nnc::Learner learner(model, {{64, 784}}, {.loss = nnc::CrossEntropyLoss(), .replicas = 2});
//   for (auto [x, y] : loader) learner.Fit(x, y);
//
// Each replica has parameters of its own and a share of each batch. Their gradients are weighted by their shares and
// summed, so they stay equal and take the step that one device would. Batch norm and dropout are each replica's own.
//
// One thread uses it at a time, which may be a Stream's. With several processes, all make the same calls. A compiled
// call that fails changes nothing.

#ifndef MODELS_TRAIN_LEARNER_H_
#define MODELS_TRAIN_LEARNER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "models/layers/module.h"
#include "models/layers/summary.h"
#include "models/optim/optimizer.h"

namespace nnc {

class Communicator;

struct LearnerOptions {
  // A mean. Without one, the model's first output is the loss.
  std::function<Tensor(const Tensor& output, const Tensor& target)> loss;
  // How many terms that mean has, which is a replica's weight. By default the rows, or the labels other than -100.
  std::function<Tensor(const Tensor& target)> terms;
  // By default, AdamW.
  std::function<std::unique_ptr<Optimizer>(const Module&)> optimizer;
  // What is done to the first input on its way to the model, such as normalising it.
  std::function<Tensor(const Tensor&)> prepare;
  std::optional<double> clip_grad_norm;

  // Of the first replica. On the CPU the replicas share out ThreadCount(); otherwise the next GPUs follow.
  Device device = DefaultDevice();
  int replicas = 1;
  // From ConnectProcesses, in place of those two: each process has one replica. It must outlive the learner.
  Communicator* processes = nullptr;

  uint64_t seed = 0;    // Of the replicas' random draws.
  bool compile = true;  // False for a model that reads values.
};

// Rows of a batch, along the first axis.
struct Share {
  TensorList inputs;
  Tensor target;
};

// A share for each of this process's replicas. One may have no rows.
using Shares = PooledVector<Share>;

class Learner {
 public:
  // Makes the parameters for such inputs; later ones may have other shapes. `model` itself is the first replica.
  Learner(const Module& model, const std::vector<TensorSpec>& inputs, LearnerOptions options = {},
          Location where = Location::current());
  Learner(Learner&&) noexcept;
  Learner& operator=(Learner&&) noexcept;
  ~Learner();

  // With the same options, a copy of the model and a new optimiser.
  Learner Clone(Location where = Location::current()) const;

  // For the inputs that it was made with.
  const std::vector<TensorSpec>& outputs() const;
  // Of this process's replicas.
  std::span<const Device> devices() const;
  // To read. The other replicas follow its Train and Eval, but any other change has to go through Edit.
  const Module& model(int replica = 0, Location where = Location::current()) const;

  // Runs `edit` on each replica's model, then gives all the first one's values.
  //
  //   learner.Edit([&](const nnc::Module& model) { nnc::ZipMapParameters(model, other, Average); });
  void Edit(const std::function<void(const Module&)>& edit, Location where = Location::current());
  void SetLrFactor(double factor, Location where = Location::current());

  // This process's shares of a whole batch.
  Shares Split(const Share& batch, Location where = Location::current()) const;

  // The next three calls as one compiled step, which sums gradients while backward still runs. Returns the loss.
  Tensor Fit(const Shares& shares, Location where = Location::current());
  Tensor Fit(const Tensor& x, const Tensor& y, Location where = Location::current()) {
    return Fit(Split({{x}, y}, where), where);
  }

  // Each replica's outputs; none for one without rows. Under NoGrad it keeps nothing for Backward.
  std::vector<TensorList> Evaluate(const Shares& shares, Location where = Location::current());
  // Adds the gradients of the last Evaluate's loss to every replica's parameters, and returns that loss.
  Tensor Backward(Location where = Location::current());
  void ApplyGradients(Location where = Location::current());

  // All that the next step depends on: "model.*", "optimizer.*", and "replicaN.*" for what differs between replicas.
  TensorMap State(Location where = Location::current());
  // The state may be of another number of replicas.
  void LoadState(const TensorMap& state, Location where = Location::current());

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace nnc

#endif  // MODELS_TRAIN_LEARNER_H_
