#include "models/train/learner.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/data/loader.h"
#include "models/optim/gradients.h"
#include "models/train/processes.h"
#include "models/train/replicas.h"
#include "models/train/state_names.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/observer.h"
#include "nnc/dynamic/write_watch.h"
#include "nnc/ops/ops.h"

namespace nnc {
namespace {

using internal::Replica;

constexpr const char* kRandomState = "random";
// Comparing the replicas costs about as much as a step.
constexpr int kBatchesPerComparison = 256;

int64_t RowsOf(const Share& share) {
  if (share.inputs.empty()) Fail("learner: a batch needs at least one input");
  return share.inputs.front().rank() == 0 ? 1 : share.inputs.front().size(0);
}

template <typename Change>
Share WithEach(Share share, Change change) {
  for (Tensor& input : share.inputs) input = change(input);
  if (share.target.defined()) share.target = change(share.target);
  return share;
}

// A replica without rows still runs the model, to find out which gradients the others will have.
Tensor StandIn(const Tensor& empty) {
  if (empty.rank() == 0 || empty.size(0) > 0) return empty;
  Dims shape = empty.shape();
  shape[0] = 2;
  return Zeros(shape, empty.options());
}

TensorMap BuffersOf(const Module& model) {
  TensorMap buffers = model.State();
  for (const std::string& name : std::views::keys(model.NamedParameters())) buffers.erase(name);
  return buffers;
}

void BroadcastFrom(int root, const TensorMap& state, Communicator& communicator) {
  const auto tensors = std::views::values(state);
  communicator.Broadcast(std::vector(tensors.begin(), tensors.end()), root);
}

// Unlike processors may round an update differently, which does no harm.
void CompareWithFirst(const Replica& replica) {
  const NoGrad no_grad;
  for (const Tensor& own : replica.model.Parameters()) {
    const Tensor first = own.Clone();
    replica.communicator->Broadcast(first, 0);
    if (!Any(Abs(own - first) > 1e-3 * Abs(first) + 1e-5).Item<bool>()) continue;
    Fail(absl::StrCat("learner: replica ", replica.rank, " has another ", own.name(),
                      " than the first; change parameters through Edit, which reaches them all"));
  }
}

// A model that reads values may use other parameters on each replica. Afterwards all have the same ones' gradients.
void AgreeOnGradients(const Replica& replica, bool is_idle) {
  const std::span<const Tensor> parameters = replica.optimizer->parameters();
  PooledVector<double> users;
  for (const Tensor& parameter : parameters) users.push_back(!is_idle && parameter.grad().defined() ? 1 : 0);
  internal::SumOver(replica.communicator, users);
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (users[i] == 0) parameters[i].ClearGrad();
    if (users[i] > 0 && !parameters[i].grad().defined()) parameters[i].Backward(ZerosLike(parameters[i]));
  }
}

void AddGradientsOf(Optimizer& optimizer, PooledVector<std::pair<Tensor, Tensor>>& gradients) {
  for (const Tensor& parameter : optimizer.parameters()) {
    if (parameter.requires_grad() && parameter.grad().defined()) gradients.emplace_back(parameter, parameter.grad());
  }
}

void ExchangeParts(const Replica& replica) {
  const NoGrad no_grad;
  const int ranks = replica.communicator->size();
  for (RowPart part = {0, ranks}; part.index < ranks; ++part.index) {
    TensorList parts;
    for (const Tensor& parameter : replica.optimizer->divided()) {
      // In the order of its memory, it travels without a copy.
      if (parameter.requires_grad()) parts.push_back(part.Of(parameter).Permute(parameter.layout().order()));
    }
    replica.communicator->Broadcast(parts, part.index);
  }
}

TensorMap OwnStateOf(Replica& replica) {
  TensorMap state = {{kRandomState, replica.generator.state(replica.device)}};
  internal::AddUnder("model.", BuffersOf(replica.model), state);
  return state;
}

std::string PrefixOf(int rank) { return absl::StrCat("replica", rank, "."); }

std::vector<TensorSpec> MakeParameters(const Module& model, std::vector<TensorSpec> inputs,
                                       const LearnerOptions& options) {
  if (inputs.empty()) Fail("learner: the model needs at least one input");
  const Device device = internal::DevicesFor(options).front();
  model.To(device);
  if (options.prepare) inputs.front() = DryRun(options.prepare, {inputs.front()}, device).front();
  return DryRun(model, inputs, device);
}

}  // namespace

class Learner::Impl {
 public:
  // What Evaluate leaves for Backward.
  struct Pass {
    Tensor output;
    Tensor target;
    int64_t rows = 0;
  };

  Impl(const Module& model, std::vector<TensorSpec> input_specs, LearnerOptions given)
      : options(std::move(given)),
        inputs(std::move(input_specs)),
        outputs(MakeParameters(model, inputs, options)),
        replicas(model, options) {
    if (options.processes != nullptr) Broadcast([](const Module& own) { return own.State(); });
  }

  template <typename Select>
  void Broadcast(Select select) {
    if (replicas.ranks() == 1) return;
    replicas.Run([&](Replica& replica) { BroadcastFrom(0, select(replica.model), *replica.communicator); });
  }

  void CompareReplicas() {
    if (replicas.ranks() > 1) replicas.Run(CompareWithFirst);
    batches_to_comparison = kBatchesPerComparison;
  }

  // For work that calls Backward. If it fails, some replicas may have a gradient of their own share, or have lost one.
  void KeepGradientsOnError(absl::FunctionRef<void()> run) {
    if (replicas.ranks() == 1) return run();
    PooledVector<std::pair<Tensor, Tensor>> earlier;
    for (const Replica& replica : replicas) AddGradientsOf(*replica.optimizer, earlier);
    try {
      run();
    } catch (...) {
      const Unobserved unobserved;
      for (const Replica& replica : replicas) replica.optimizer->ClearGrad();
      for (const auto& [parameter, gradient] : earlier) parameter.Backward(gradient);
      throw;
    }
  }

  void RunCompiled(absl::FunctionRef<void(Replica&)> work) {
    replicas.Run([&](Replica& replica) {
      if (!options.compile) return work(replica);
      replica.compiled([&] {
        work(replica);
        // None commits, not even its running statistics, until all have passed their checks.
        if (replica.communicator != nullptr) replica.communicator->Barrier();
      });
    });
  }

  // For work that ends with ApplyGradients.
  void RunUpdate(absl::FunctionRef<void(Replica&)> work) {
    if (replicas.devices().size() == 1 || replicas[0].optimizer->divided().empty()) return RunCompiled(work);
    // Of a write that has reached one replica, the exchange would spread one part and hide the loss of the others.
    if (watches.empty() || std::ranges::any_of(watches, &WriteWatch::was_written)) CompareReplicas();
    watches.clear();
    try {
      RunCompiled(work);
    } catch (...) {
      // An observer may throw after the step has committed.
      replicas.Run(ExchangeParts);
      throw;
    }
    replicas.Run(ExchangeParts);
    for (const Replica& replica : replicas) {
      for (const Tensor& parameter : replica.optimizer->divided()) watches.emplace_back(parameter);
    }
  }

  // Checks the shares, and brings them to the replicas' devices, since a compiled function stays on one.
  Shares Admit(Shares shares) {
    if (shares.size() != replicas.devices().size()) {
      Fail(absl::StrCat("learner: there are ", replicas.devices().size(), " replicas, but ", shares.size(), " shares"));
    }
    const auto has_rows = [](const Share& share) { return RowsOf(share) > 0; };
    if (std::ranges::count_if(shares, has_rows) == 0 && options.processes == nullptr)
      Fail("learner: the batch has no rows");
    for (const Replica& replica : replicas) {
      Share& share = shares[replica.index];
      share = WithEach(std::move(share), [&](const Tensor& tensor) { return tensor.To(replica.device); });
    }

    if (--batches_to_comparison <= 0) CompareReplicas();

    // Inference uses the first replica's running statistics, as the saved model will.
    const bool training = replicas[0].model.training();
    if (!training && buffers_differ) Broadcast(BuffersOf);
    buffers_differ = training;
    return shares;
  }

  TensorList Forward(const Replica& replica, const Share& given, Pass& pass) const {
    Share share = RowsOf(given) > 0 ? given : WithEach(given, StandIn);
    if (options.prepare) share.inputs.front() = options.prepare(share.inputs.front());
    // The first replica's running statistics are the model's, and must learn nothing from a stand-in.
    const bool spares_buffers = RowsOf(given) == 0 && replica.rank == 0;
    const TensorMap buffers = spares_buffers ? internal::Copied(BuffersOf(replica.model)) : TensorMap();
    TensorList results = replica.model.Call(share.inputs);
    for (const auto& [name, before] : buffers) replica.model.tensor(name).CopyFrom(before);
    if (results.empty()) Fail("learner: the model has no output");
    pass = {results.front(), share.target, RowsOf(given)};
    return results;
  }

  Tensor Backward(const Replica& replica, const Pass& pass) const {
    if (pass.target.defined() != static_cast<bool>(options.loss)) {
      Fail(options.loss ? "learner: its loss needs a target" : "learner: it has no loss to give the target to");
    }
    const Tensor loss = options.loss ? options.loss(pass.output, pass.target) : pass.output;
    if (loss.count() != 1) Fail(absl::StrCat("learner: the loss must be one number, not ", ToString(loss.shape())));
    if (replica.communicator != nullptr)
      return BackwardTogether(replica, Weighted(replica, pass, loss), pass.rows == 0);
    replica.optimizer->Backward(loss);
    return loss.Detach();
  }

  void ApplyGradients(const Replica& replica) const {
    if (options.clip_grad_norm) ClipGradNorm(replica.optimizer->parameters(), *options.clip_grad_norm);
    replica.optimizer->Step();
  }

  LearnerOptions options;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  internal::Replicas replicas;
  std::vector<Pass> passes;
  std::vector<WriteWatch> watches;  // On the divided parameters, if they were equal after the last update.
  bool buffers_differ = false;
  int batches_to_comparison = 0;

 private:
  Tensor TermsOf(const Pass& pass) const {
    const TensorOptions count = {kFloat64, pass.output.device()};
    if (pass.rows == 0 || !pass.target.defined()) return Full({}, pass.rows, count);
    if (options.terms) return options.terms(pass.target).Detach().Reshape({}).To(kFloat64);
    if (IsFloat(pass.target.dtype())) return Full({}, pass.rows, count);
    return Sum(pass.target.To(kInt64) != CrossEntropyOptions().ignore_index).To(kFloat64);
  }

  // The replica's part of the mean over all of them. A mean of nothing is NaN.
  Tensor Weighted(const Replica& replica, const Pass& pass, const Tensor& loss) const {
    const Tensor own = TermsOf(pass);
    const Tensor all = own.Clone();
    replica.communicator->AllReduce(all);
    return Where(own > 0, loss, 0) * Where(own > 0, own / all, 0).To(loss.dtype());
  }

  static Tensor BackwardTogether(const Replica& replica, const Tensor& weighted_loss, bool is_idle) {
    Optimizer& optimizer = *replica.optimizer;
    // Gradients from earlier batches have been summed already.
    PooledVector<std::pair<Tensor, Tensor>> earlier;
    AddGradientsOf(optimizer, earlier);
    optimizer.ClearGrad();
    {
      // The gradients of a stand-in are thrown away, whatever they are.
      std::optional<Unobserved> unobserved;
      if (is_idle) unobserved.emplace();
      optimizer.Backward(weighted_loss);
    }
    if (!IsTracing()) AgreeOnGradients(replica, is_idle);

    TensorList sums;
    for (const Tensor& parameter : optimizer.parameters()) {
      if (!parameter.requires_grad()) continue;
      // A missing one keeps its place. Replicas that miss different ones then disagree, and do not mix them up.
      sums.push_back(parameter.grad().defined() ? parameter.grad() : Zeros({0}));
    }
    sums.push_back(weighted_loss.Detach().Clone());
    for (const Tensor& sum : sums) {
      if (is_idle) sum.Fill(0);
    }
    replica.communicator->AllReduce(sums);
    for (const auto& [parameter, gradient] : earlier) parameter.Backward(gradient);
    return sums.back();
  }
};

Learner::Learner(const Module& model, const std::vector<TensorSpec>& inputs, LearnerOptions options, Location where) {
  const CallSite site(where);
  impl_ = std::make_unique<Impl>(model, inputs, std::move(options));
}

Learner::Learner(Learner&&) noexcept = default;
Learner& Learner::operator=(Learner&&) noexcept = default;
Learner::~Learner() = default;

Learner Learner::Clone(Location where) const { return {model().Clone(where), impl_->inputs, impl_->options, where}; }

const std::vector<TensorSpec>& Learner::outputs() const { return impl_->outputs; }
std::span<const Device> Learner::devices() const { return impl_->replicas.devices(); }

const Module& Learner::model(int replica, Location where) const {
  if (replica < 0 || replica >= std::ssize(devices())) {
    throw Error(absl::StrCat("learner: there is no replica ", replica), where);
  }
  return impl_->replicas[replica].model;
}

void Learner::Edit(const std::function<void(const Module&)>& edit, Location where) {
  const CallSite site(where);
  const auto broadcast = [&] { impl_->Broadcast([](const Module& model) { return model.State(); }); };
  impl_->watches.clear();
  impl_->replicas.FollowMode();  // Later, it would undo an edit that sets one layer's mode.
  try {
    for (const Replica& replica : impl_->replicas) {
      const OnDevice on_device(replica.device);
      const UserCode user_code;
      edit(replica.model);
    }
  } catch (...) {
    // It may have changed some replicas and not others.
    broadcast();
    throw;
  }
  broadcast();
}

void Learner::SetLrFactor(double factor, Location where) {
  for (const Replica& replica : impl_->replicas) replica.optimizer->SetLrFactor(factor, where);
}

Shares Learner::Split(const Share& batch, Location where) const {
  const CallSite site(where);
  if (impl_->replicas.ranks() == 1) return {batch};
  const int64_t count = RowsOf(batch);
  Shares shares;
  for (const Replica& replica : impl_->replicas) {
    const RowRange rows = ShareOf(count, replica.rank, impl_->replicas.ranks());
    shares.push_back(WithEach(batch, [&](const Tensor& whole) {
      if (whole.rank() == 0 || whole.size(0) != count) {
        Fail(absl::StrCat("learner: cannot share out ", ToString(whole.shape()), " in a batch of ", count));
      }
      return whole.Narrow(0, rows.begin, rows.size);
    }));
  }
  return shares;
}

Tensor Learner::Fit(const Shares& shares, Location where) {
  const CallSite site(where);
  const Shares placed = impl_->Admit(shares);
  Tensor result;
  const auto fit = [&](const Replica& replica) {
    Impl::Pass pass;
    impl_->Forward(replica, placed[replica.index], pass);
    const Tensor loss = impl_->Backward(replica, pass);
    impl_->ApplyGradients(replica);
    if (replica.index == 0) result = loss;
  };
  impl_->KeepGradientsOnError([&] { impl_->RunUpdate(fit); });
  return result;
}

std::vector<TensorList> Learner::Evaluate(const Shares& shares, Location where) {
  const CallSite site(where);
  const Shares placed = impl_->Admit(shares);
  std::vector<TensorList> outputs(placed.size());
  std::vector<Impl::Pass> passes(placed.size());
  impl_->RunCompiled([&](const Replica& replica) {
    const int i = replica.index;
    const TensorList results = impl_->Forward(replica, placed[i], passes[i]);
    if (passes[i].rows == 0) return;
    for (const Tensor& result : results) outputs[i].push_back(result.Detach());
  });
  if (GradEnabled()) impl_->passes = std::move(passes);
  return outputs;
}

Tensor Learner::Backward(Location where) {
  const CallSite site(where);
  const std::vector<Impl::Pass> passes = std::exchange(impl_->passes, {});
  if (passes.empty()) Fail("learner: each Backward needs an Evaluate before it, outside NoGrad");
  Tensor result;
  const auto backward = [&](const Replica& replica) {
    const Tensor loss = impl_->Backward(replica, passes[replica.index]);
    if (replica.index == 0) result = loss;
  };
  impl_->KeepGradientsOnError([&] { impl_->RunCompiled(backward); });
  return result;
}

void Learner::ApplyGradients(Location where) {
  const CallSite site(where);
  impl_->RunUpdate([&](const Replica& replica) { impl_->ApplyGradients(replica); });
}

TensorMap Learner::State(Location where) {
  const CallSite site(where);
  impl_->CompareReplicas();
  TensorMap state;
  internal::AddUnder("model.", model().State(), state);
  std::vector<Optimizer*> optimizers;
  for (const Replica& replica : impl_->replicas) optimizers.push_back(replica.optimizer.get());
  internal::AddUnder("optimizer.", Optimizer::JoinState(optimizers), state);
  Communicator* const processes = impl_->options.processes;
  for (int rank = 0; rank < impl_->replicas.ranks(); ++rank) {
    const TensorMap own = internal::Copied(OwnStateOf(impl_->replicas[processes != nullptr ? 0 : rank]));
    if (processes != nullptr) BroadcastFrom(rank, own, *processes);
    internal::AddUnder(PrefixOf(rank), own, state);
  }
  return state;
}

void Learner::LoadState(const TensorMap& state, Location where) {
  const CallSite site(where);
  const auto load = [&](const Module& model, Optimizer& optimizer) {
    model.LoadState(internal::PartUnder("model.", state));
    optimizer.LoadState(internal::PartUnder("optimizer.", state));
  };
  const auto own_state_for = [&](Replica& replica) {
    const TensorMap given = internal::PartUnder(PrefixOf(replica.rank), state);
    std::vector<std::pair<Tensor, Tensor>> copies;
    for (const auto& [name, own] : given.empty() ? TensorMap() : OwnStateOf(replica)) {
      if (!given.contains(name) || given.at(name).shape() != own.shape()) {
        Fail(absl::StrCat("learner: the state has no ", PrefixOf(replica.rank), name, " of ", ToString(own.shape())));
      }
      copies.emplace_back(own, given.at(name));
    }
    return copies;
  };

  // A rehearsal, so that a state that does not fit changes nothing.
  const Module spare = model().Clone();
  load(spare, *internal::MakeOptimizer(spare, impl_->options));
  for (Replica& replica : impl_->replicas) own_state_for(replica);

  const NoGrad no_grad;
  impl_->watches.clear();
  for (Replica& replica : impl_->replicas) {
    load(replica.model, *replica.optimizer);
    for (const auto& [own, given] : own_state_for(replica)) own.CopyFrom(given);
  }
  impl_->buffers_differ = true;
}

}  // namespace nnc
