// The copies of a model in this process, and the threads that run them side by side.

#ifndef MODELS_TRAIN_REPLICAS_H_
#define MODELS_TRAIN_REPLICAS_H_

#include <deque>
#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "models/train/learner.h"
#include "nnc/distributed/communicator.h"
#include "nnc/distributed/stream.h"
#include "nnc/ops/random.h"

namespace nnc::internal {

struct Replica {
  using Work = absl::FunctionRef<void()>;
  static Compiled<void (*)(Work)> NewPlans() {
    return {[](Work work) { work(); }, {}};
  }

  int index = 0;  // In this process.
  int rank = 0;
  Device device;
  Module model;
  std::unique_ptr<Optimizer> optimizer;
  Generator generator;
  Communicator* communicator = nullptr;  // Null if it is the only one.
  Compiled<void (*)(Work)> compiled = NewPlans();
  std::exception_ptr error;
  std::optional<Stream> stream;  // The first has none, and runs on the caller's thread.
};

// The device of each of this process's replicas.
std::vector<Device> DevicesFor(const LearnerOptions& options);
std::unique_ptr<Optimizer> MakeOptimizer(const Module& model, const LearnerOptions& options);

class Replicas {
 public:
  // The model's parameters exist, on the first device.
  Replicas(const Module& model, const LearnerOptions& options);

  const std::vector<Device>& devices() const { return devices_; }
  int ranks() const { return processes_ != nullptr ? processes_->size() : static_cast<int>(replicas_.size()); }
  Replica& operator[](int index) { return replicas_[index]; }
  auto begin() { return replicas_.begin(); }
  auto end() { return replicas_.end(); }

  // Puts the others in the first one's mode, training or inference.
  void FollowMode();
  // Runs `work` for all at once, each with its own device, generator and share of the threads, and with the caller's
  // modes. If one throws, the collectives of the others end too, and that error is thrown.
  void Run(absl::FunctionRef<void(Replica&)> work);

 private:
  void Connect();

  std::vector<Device> devices_;
  Communicator* processes_;
  std::vector<Communicator> threads_;
  std::deque<Replica> replicas_;
};

}  // namespace nnc::internal

#endif  // MODELS_TRAIN_REPLICAS_H_
