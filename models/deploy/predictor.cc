#include "models/deploy/predictor.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "models/deploy/batch_plan.h"
#include "models/deploy/replay.h"
#include "nnc/core/spelling.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/backends.h"
#include "nnc/dynamic/basic_ops.h"

namespace nnc {
namespace {

using deploy::BatchPlan;
using deploy::BoundGraph;
using deploy::ValueType;

// With all plans taken, only one in so many calls that have none gets one. That bounds the time spent compiling, and
// the more common a batch size is, the likelier it is to be picked.
constexpr int64_t kMissesPerPlan = 128;

// One version of the model. It never changes, and lives until its last call has ended.
struct Weights {
  int64_t version = 0;
  // By the least batch size that it serves.
  std::map<int64_t, BoundGraph> graphs;
};

}  // namespace

class Predictor::Impl {
 public:
  Impl(std::shared_ptr<const deploy::Graphs> graphs, const TensorMap& state, const TensorMap& constants,
       std::optional<Schema> schema, const PredictorOptions& options)
      : graphs_(std::move(graphs)), schema_(std::move(schema)), options_(options), inputs_(graphs_->general.inputs) {
    if (options.max_plans < 0) Fail(absl::StrCat("max_plans must not be negative, but is ", options.max_plans));
    if (options.max_calls.value_or(1) < 1) Fail(absl::StrCat("max_calls must be positive, not ", *options.max_calls));
    if (options.max_workspace_bytes && options.max_plans == 0) Fail("max_workspace_bytes needs max_plans above 0");
    options_.applies_schema &= schema_.has_value();
    if (options_.applies_schema) inputs_ = {ValueType::Batched(schema_->dtype(), schema_->shape())};
    batched_input_ = std::ranges::find_if(inputs_, &ValueType::is_batched) - inputs_.begin();
    const Initializing at_once;
    for (const auto& [name, tensor] : constants) constants_[name] = tensor.To(options.device);
    TensorMap moved;
    for (const auto& [name, tensor] : state) {
      state_types_[name] = {tensor.dtype(), tensor.layout()};
      moved[name] = tensor.To(options.device);
    }
    Install(std::move(moved));
  }

  TensorList Call(std::span<const Tensor> given, const std::stop_token& stop = {}) {
    const NoGrad no_grad;
    const int64_t batch = BatchOf(given);
    TakeTurn(stop);
    const absl::Cleanup end_turn = [&] { EndTurn(); };
    TensorList inputs;
    inputs.reserve(given.size());
    for (const Tensor& input : given) inputs.push_back(Admit(input, inputs.size(), batch));

    auto [weights, plan, deserves_plan] = Look(batch);
    const BoundGraph& graph = GraphFor(*weights, batch);
    const auto interpret = [&](std::span<const Tensor> x) {
      if (!options_.applies_schema) return graph.Replay(x, batch, stop);
      std::vector<Tensor> outputs = graph.Replay(std::array{schema_->Prepare(x[0])}, batch, stop);
      outputs[0] = schema_->Finish(outputs[0]);
      return outputs;
    };
    if (deserves_plan) {
      const Recording recording = Record(deploy::TypesAt(inputs_, batch), options_.device, interpret);
      plan = std::make_shared<BatchPlan>(recording, graph.tensors, options_.device, ThreadCount(),
                                         options_.max_workspace_bytes);
      Keep(batch, plan);
    }
    if (plan != nullptr) return plan->Run(inputs, graph.tensors, weights->version, stop);
    const std::vector<Tensor> outputs = interpret(inputs);
    if (!IsTracing()) BackendOf(options_.device).Wait();
    return {outputs.begin(), outputs.end()};
  }

  void Publish(const TensorMap& state) {
    if (IsTracing()) Fail("publish: cannot be called inside a compiled function");
    const NoGrad no_grad;
    for (const auto& [name, tensor] : state) {
      if (!state_types_.contains(name)) Fail("publish: the model has no tensor named " + Quoted(name));
    }
    TensorMap copies;
    for (const auto& [name, type] : state_types_) {
      const auto found = state.find(name);
      if (found == state.end()) Fail("publish: the state has no tensor named " + Quoted(name));
      const Tensor& tensor = found->second;
      if (tensor.dtype() != type.first || tensor.shape() != type.second.shape) {
        Fail(absl::StrCat("publish: ", name, " is ", ToString(type.first, type.second.shape), ", not ",
                          ToString(tensor.dtype(), tensor.shape())));
      }
      // In the first state's layout, so that folding makes the same tensors of it as the plans expect.
      copies[name] = CopyAs(tensor.To(options_.device), type.first, type.second.order());
    }
    Install(std::move(copies));
  }

  const std::optional<Schema>& schema() const { return schema_; }
  int64_t compilations() const { return compilations_; }

 private:
  struct CachedPlan {
    int64_t batch;
    int threads;
    int64_t last_call;
    std::shared_ptr<BatchPlan> plan;
  };
  struct Found {
    std::shared_ptr<const Weights> weights;
    std::shared_ptr<BatchPlan> plan;
    bool deserves_plan = false;
  };

  void Install(TensorMap tensors) {
    const OnDevice on_device(options_.device);
    tensors.insert(constants_.begin(), constants_.end());
    auto weights = std::make_shared<Weights>(++versions_);
    for (const auto& [batch, graph] : graphs_->All())
      weights->graphs.try_emplace(batch, *graph, tensors).first->second.Fold();
    BackendOf(options_.device).Wait();
    // The old ones are freed after the lock.
    std::shared_ptr<const Weights> other = std::move(weights);
    const std::scoped_lock lock(mutex_);
    weights_.swap(other);
  }

  void TakeTurn(const std::stop_token& stop) {
    if (!options_.max_calls) return;
    std::unique_lock lock(mutex_);
    if (!turn_ended_.wait(lock, stop, [&] { return running_ < *options_.max_calls; })) deploy::CheckNotStopped(stop);
    ++running_;
  }

  void EndTurn() {
    if (!options_.max_calls) return;
    const std::scoped_lock lock(mutex_);
    --running_;
    turn_ended_.notify_one();
  }

  int64_t BatchOf(std::span<const Tensor> inputs) const {
    if (inputs.size() != inputs_.size()) {
      Fail(absl::StrCat("the model takes ", inputs_.size(), inputs_.size() == 1 ? " input" : " inputs",
                        ", but was given ", inputs.size()));
    }
    return inputs[batched_input_].rank() == 0 ? 1 : inputs[batched_input_].shape()[0];
  }

  // On the device, and with the strides that the plans read it by.
  Tensor Admit(const Tensor& input, size_t position, int64_t batch) const {
    const ValueType& type = inputs_[position];
    if (input.dtype() != type.dtype || input.shape() != deploy::At(type.shape, batch)) {
      Fail(absl::StrCat("input ", position, " must be ", type.ToString(), ", not ",
                        ToString(input.dtype(), input.shape()),
                        position == batched_input_ ? "" : absl::StrCat(", for a batch of ", batch)));
    }
    Tensor moved = input.To(options_.device);
    Layout wanted = type.At(batch);
    wanted.offset = moved.layout().offset;
    return SameElements(moved.layout(), wanted) ? moved : CopyAs(moved, type.dtype, type.order);
  }

  const BoundGraph& GraphFor(const Weights& weights, int64_t batch) const {
    const auto special = graphs_->special.find(batch);
    if (special == graphs_->special.end()) return weights.graphs.rbegin()->second;
    if (const auto* refusal = std::get_if<std::string>(&special->second)) {
      Fail(absl::StrCat("the model cannot take a batch of ", batch, ": ", *refusal));
    }
    return weights.graphs.at(batch);
  }

  Found Look(int64_t batch) {
    const int threads = ThreadCount();
    const std::scoped_lock lock(mutex_);
    // Inside a compiled function, the model's ops become part of that.
    if (IsTracing() || batch == 0 || options_.max_plans == 0) return {weights_};
    for (CachedPlan& cached : plans_) {
      if (cached.batch != batch || cached.threads != threads) continue;
      cached.last_call = ++calls_;
      return {weights_, cached.plan};
    }
    // Nothing bounds the memory of a call that runs op by op.
    if (options_.max_workspace_bytes) return {weights_, nullptr, true};
    return {weights_, nullptr, std::ssize(plans_) < options_.max_plans || ++misses_ % kMissesPerPlan == 0};
  }

  void Keep(int64_t batch, const std::shared_ptr<BatchPlan>& plan) {
    ++compilations_;
    CachedPlan other = {batch, ThreadCount(), 0, plan};
    const std::scoped_lock lock(mutex_);
    const auto is_twin = [&](const CachedPlan& old) { return old.batch == batch && old.threads == other.threads; };
    if (std::ranges::any_of(plans_, is_twin)) return;
    other.last_call = ++calls_;
    if (std::ssize(plans_) < options_.max_plans) plans_.emplace_back();
    std::swap(other, *std::ranges::min_element(plans_, {}, &CachedPlan::last_call));
  }

  std::shared_ptr<const deploy::Graphs> graphs_;
  std::optional<Schema> schema_;
  PredictorOptions options_;
  std::vector<ValueType> inputs_;
  size_t batched_input_ = 0;
  TensorMap constants_;
  std::map<std::string, std::pair<DType, Layout>> state_types_;
  std::atomic<int64_t> versions_ = 0;
  std::atomic<int64_t> compilations_ = 0;

  std::mutex mutex_;  // Of the rest.
  std::shared_ptr<const Weights> weights_;
  std::vector<CachedPlan> plans_;
  int64_t calls_ = 0;
  int64_t misses_ = 0;
  int running_ = 0;
  std::condition_variable_any turn_ended_;
};

Predictor::Predictor(const std::string& path, const PredictorOptions& options, Location where)
    : Predictor(ExportedModel::Load(path, options.device, where), options, where) {}

Predictor::Predictor(const ExportedModel& model, const PredictorOptions& options, Location where) {
  const CallSite site(where);
  impl_ = std::make_shared<Impl>(model.graphs_, model.state_, model.constants_, model.schema_, options);
}

TensorList Predictor::Call(std::span<const Tensor> inputs, const std::stop_token& stop, Location where) const {
  const CallSite site(where);
  return impl_->Call(inputs, stop);
}

Tensor Predictor::CallForOne(std::span<const Tensor> inputs, Location where) const {
  const CallSite site(where);
  TensorList outputs = impl_->Call(inputs);
  if (outputs.size() != 1) Fail(absl::StrCat("the model has ", outputs.size(), " outputs: use Call to get them"));
  return std::move(outputs.front());
}

void Predictor::Publish(const TensorMap& state, Location where) const {
  const CallSite site(where);
  impl_->Publish(state);
}

const std::optional<Schema>& Predictor::schema() const { return impl_->schema(); }
int64_t Predictor::compilations() const { return impl_->compilations(); }

}  // namespace nnc
