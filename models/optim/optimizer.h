// What all optimisers share: groups of parameters, state by name, and the step.
//
//   nnc::AdamW optimizer(model, {.lr = 1e-3});  // The model's parameters need not exist yet.
//   optimizer.AddGroup({model, [](std::string_view name, const Tensor&) { return name.ends_with("bias"); }})
//       .weight_decay = 0;
//   optimizer.Minimize(loss);
//
// Options may change between steps, inside a compiled function or around it, and no number among them recompiles it.

#ifndef MODELS_OPTIM_OPTIMIZER_H_
#define MODELS_OPTIM_OPTIMIZER_H_

#include <array>
#include <deque>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "models/io/tensor_map.h"
#include "models/layers/module.h"
#include "nnc/dynamic/compile.h"

namespace nnc {

// The parameters of a model, present and future, or some of them; or tensors that belong to no model.
class ParameterSet {
 public:
  using Filter = std::function<bool(std::string_view name, const Tensor& parameter)>;

  ParameterSet(const Module& model, Filter filter = {}) : model_(model), filter_(std::move(filter)) {}
  ParameterSet(std::vector<Tensor> tensors) : tensors_(std::move(tensors)) {}
  ParameterSet(std::initializer_list<Tensor> tensors) : tensors_(tensors) {}

 private:
  friend class Optimizer;

  // Whether the model's parameters are other ones than at the last call.
  bool Changed();
  // Tensors are named by their position.
  NamedTensors List() const;

  Module model_;
  Filter filter_;
  std::vector<Tensor> tensors_;
  std::vector<Tensor> seen_;
};

class Optimizer {
 public:
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;
  virtual ~Optimizer() = default;

  // Backward, then Step.
  void Minimize(const Tensor& loss, Location where = Location::current());
  // Adds the gradients of `loss` to this optimiser's parameters and to no others. They add up until Step.
  void Backward(const Tensor& loss, Location where = Location::current());
  // Updates each parameter that has a gradient and is not frozen, then clears the gradients. It is compiled even in
  // eager code, so it changes everything or, if it fails, nothing.
  void Step(Location where = Location::current());
  void ClearGrad();

  // Multiplies every group's learning rate, for a schedule.
  void SetLrFactor(double factor, Location where = Location::current());

  // Each once. Valid until the next call of any method.
  std::span<const Tensor> parameters();

  // Tensors such as "0.weight.exp_avg" and "0.weight.step", for each parameter that has been updated. Names from later
  // groups start with "group1." and so on.
  TensorMap State();
  // Copies in what State gave. The parameters must exist, so load the model's state first. If it fails, nothing has
  // changed.
  void LoadState(const TensorMap& state, Location where = Location::current());

 protected:
  static constexpr int kMaxMoments = 3;

  // What a rule keeps for each parameter, beside a count of steps. Those beyond `required` depend on its options.
  struct Moments {
    std::array<std::string_view, kMaxMoments> names;
    int required;
  };

  struct Slot {
    // Both are made as zeros on first use.
    const Tensor& Steps();
    const Tensor& Moment(int index);
    void ForEachState(const std::function<void(std::string_view suffix, Tensor& state)>& visit);
    // Replaces its state with what it takes out of `state`.
    void Load(TensorMap& state);

    const Moments* kept;
    std::string name;
    Tensor parameter;
    Tensor steps;
    std::array<Tensor, kMaxMoments> moments;
  };

  using Slots = PooledVector<std::reference_wrapper<Slot>>;

  explicit Optimizer(const Moments* kept) : kept_(kept) {}

  void AddParameters(ParameterSet parameters);
  double lr_factor() const { return lr_factor_; }

  // Records the update of these slots, whose parameters have gradients.
  virtual void Update(int group, const Slots& slots) = 0;

 private:
  struct Group {
    ParameterSet parameters;
    std::vector<Slot> slots;
  };

  void FollowModels();
  void AssignSlots();
  void ApplyGradients();
  void UpdateGroups();

  const Moments* kept_;
  std::vector<Group> groups_;
  std::vector<Tensor> parameters_;
  bool stale_ = false;  // Whether the slots lag behind the groups' parameters.
  double lr_factor_ = 1;
  Compiled<void (*)(Optimizer*)> update_ = {[](Optimizer* self) { self->UpdateGroups(); }, {}};
};

// An optimiser whose groups each have these options.
template <typename Options>
class OptimizerWith : public Optimizer {
 public:
  Options& options(int group = 0, Location where = Location::current()) {
    if (group < 0 || group >= std::ssize(options_))
      throw Error("optimizer: there is no group " + std::to_string(group), where);
    return options_[group];
  }

  // The group takes its parameters away from earlier ones. Returns its options, which start as the first group's.
  Options& AddGroup(ParameterSet parameters, Location where = Location::current()) {
    return AddGroup(std::move(parameters), options_.front(), where);
  }
  Options& AddGroup(ParameterSet parameters, const Options& options, Location where = Location::current()) {
    const CallSite site(where);
    options.Check();
    AddParameters(std::move(parameters));
    return options_.emplace_back(options);
  }

 protected:
  using Optimizer::Optimizer;

 private:
  std::deque<Options> options_;
};

}  // namespace nnc

#endif  // MODELS_OPTIM_OPTIMIZER_H_
