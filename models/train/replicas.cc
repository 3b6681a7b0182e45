#include "models/train/replicas.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "models/data/frame.h"
#include "models/optim/adam.h"
#include "nnc/core/threads.h"
#include "nnc/cuda/devices.h"
#include "nnc/dynamic/observer.h"

namespace nnc::internal {

std::vector<Device> DevicesFor(const LearnerOptions& options) {
  constexpr int kMaxReplicas = 256;
  if (options.replicas < 1 || options.replicas > kMaxReplicas) {
    Fail(absl::StrCat("there can be 1 to ", kMaxReplicas, " replicas, not ", options.replicas));
  }
  if (options.processes != nullptr) {
    if (options.replicas > 1) Fail("each process has one replica; start more processes for more replicas");
    return {options.processes->device()};
  }
  std::vector<Device> devices(options.replicas, options.device);
  if (options.device.is_host() || options.replicas == 1) return devices;
  if (options.device.index + options.replicas > cuda::DeviceCount()) {
    Fail(absl::StrCat(options.replicas, " replicas need a GPU each from ", ToString(options.device),
                      " on, but the number of GPUs is ", cuda::DeviceCount()));
  }
  for (int i = 0; i < options.replicas; ++i) devices[i].index += i;
  return devices;
}

std::unique_ptr<Optimizer> MakeOptimizer(const Module& model, const LearnerOptions& options) {
  std::unique_ptr<Optimizer> optimizer = options.optimizer ? options.optimizer(model) : std::make_unique<AdamW>(model);
  if (optimizer == nullptr) Fail("the function that makes the optimiser returned none");
  return optimizer;
}

Replicas::Replicas(const Module& model, const LearnerOptions& options)
    : devices_(DevicesFor(options)), processes_(options.processes) {
  for (int index = 0; index < std::ssize(devices_); ++index) {
    Replica& replica = replicas_.emplace_back();
    replica.index = index;
    replica.rank = processes_ != nullptr ? processes_->rank() : index;
    replica.device = devices_[index];
    replica.model = index == 0 ? model : model.Clone();
    replica.model.To(replica.device);
    replica.optimizer = MakeOptimizer(replica.model, options);
    // Elsewhere, fetching the other parts would take about as long as updating them.
    if (replica.device.is_host() && devices_.size() > 1) replica.optimizer->Divide({index, options.replicas});
    replica.generator = Generator(KeyedRandom(options.seed).Fork(replica.rank).Next());
    replica.communicator = processes_;
    if (index > 0) replica.stream.emplace(StreamOptions{.device = replica.device});
  }
}

void Replicas::Connect() {
  CommunicatorOptions options;
  // Threads cannot die one by one, and a program that was suspended should go on.
  if (devices_.front().is_host()) options.timeout = std::chrono::milliseconds::max();
  threads_ = ConnectThreads(devices_, options);
  for (Replica& replica : replicas_) {
    replica.communicator = &threads_[replica.index];
    replica.compiled = Replica::NewPlans();
  }
}

void Replicas::FollowMode() {
  const bool training = replicas_.front().model.training();
  for (const Replica& replica : replicas_) {
    if (replica.model.training() != training) replica.model.Train(training);
  }
}

void Replicas::Run(absl::FunctionRef<void(Replica&)> work) {
  if (IsTracing()) Fail("a learner compiles its own steps, and cannot be used inside a compiled function");
  if (replicas_.size() > 1 && threads_.empty()) Connect();
  const int threads = ThreadCount();
  const bool records = GradEnabled();
  const Provenance provenance = CurrentProvenance();
  const int64_t step = NumberSteps::next();
  const auto run = [&](Replica& replica) {
    std::optional<NumberSteps> numbered;
    if (replica.index > 0) numbered.emplace(step, replica.index);
    const ProvenanceGuard as_caller(provenance);
    const OnDevice on_device(replica.device);
    std::optional<NoGrad> no_grad;
    if (!records) no_grad.emplace();
    SetThreadCount(std::max(1, threads / static_cast<int>(replicas_.size())));
    std::swap(DefaultGenerator(), replica.generator);
    const absl::Cleanup restore = [&] {
      std::swap(DefaultGenerator(), replica.generator);
      SetThreadCount(threads);
    };
    try {
      work(replica);
      // A GPU reports a bad index late, and the others must not go on without this one.
      if (replica.communicator != nullptr) cuda::Wait(replica.device);
    } catch (...) {
      replica.error = std::current_exception();
      if (replica.communicator != nullptr) replica.communicator->Abort(replica.error);
    }
  };

  FollowMode();
  for (Replica& replica : replicas_) {
    if (replica.stream) replica.stream->Post([&run, &replica] { run(replica); });
  }
  run(replicas_.front());
  std::exception_ptr error;
  for (Replica& replica : replicas_) {
    if (replica.stream) replica.stream->Wait();
    if (!error) error = replica.error;
    replica.error = nullptr;
  }
  if (!error) return;
  // An aborted communicator stays so, and the next call gets new ones.
  threads_.clear();
  std::rethrow_exception(error);
}

}  // namespace nnc::internal
