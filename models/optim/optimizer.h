// What all optimisers share: groups of parameters, state by name, and the step.
//
//   nnc::AdamW optimizer(model, {.lr = 1e-3});  // The model's parameters need not exist yet.
//   optimizer.AddGroup({model, nnc::Selector::Biases()}).weight_decay = 0;
//   optimizer.Minimize(loss);
//
// Options may change between steps, inside a compiled function or around it, and no number among them recompiles it.

#ifndef MODELS_OPTIM_OPTIMIZER_H_
#define MODELS_OPTIM_OPTIMIZER_H_

#include <array>
#include <deque>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "models/io/tensor_map.h"
#include "models/layers/module.h"
#include "models/layers/selector.h"
#include "nnc/dynamic/compile.h"

namespace nnc {

namespace internal {
struct UpdateRule;
}  // namespace internal

// The parameters of a model, present and future, or some of them; or tensors that belong to no model.
class ParameterSet {
 public:
  ParameterSet(const Module& model, Selector selector = {}) : model_(model), selector_(std::move(selector)) {}
  ParameterSet(std::vector<Tensor> tensors) : tensors_(std::move(tensors)) {}
  ParameterSet(std::initializer_list<Tensor> tensors) : tensors_(tensors) {}

 private:
  friend class Optimizer;

  // Whether the model's parameters are other ones than at the last call.
  bool Changed();
  // Tensors are named by their position.
  NamedTensors List() const;

  Module model_;
  Selector selector_;
  std::vector<Tensor> tensors_;
  std::vector<Tensor> seen_;
};

// What any optimiser can do to each parameter of a group, in this order, as part of its step.
struct Regularization {
  // Fails if a value is out of range.
  void Check() const;

  // As if the loss had the terms l1 * Sum(Abs(p)) and l2 / 2 * Sum(Square(p)). grad_scale does not apply to them.
  double l1 = 0;
  double l2 = 0;
  std::function<Tensor(const Tensor& parameter)> penalty_gradient;  // Likewise, the gradient of a term of your own.
  // Bounds on the 2-norm of each tensor apart: of its gradient before the update, and of itself afterwards.
  std::optional<double> max_grad_norm;
  std::optional<double> max_norm;
};

// One of `count` stretches of rows, along the first axis, which together make up a tensor.
struct RowPart {
  Tensor Of(const Tensor& whole) const;

  int index = 0;
  int count = 1;
};

class Optimizer {
 public:
  Optimizer(Optimizer&&) noexcept = default;
  Optimizer& operator=(Optimizer&&) noexcept = default;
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

  // A new group's starts as the first group's.
  Regularization& regularization(int group = 0, Location where = Location::current());

  // Each once. Valid until the next call of any method.
  std::span<const Tensor> parameters();

  // Tensors such as "0.weight.exp_avg" and "0.weight.step", for each parameter that has been updated. Names from later
  // groups start with "group1." and so on. Options, the learning rate's factor and gradients are not part of it.
  TensorMap State();
  // Copies in what State gave. The parameters must exist, so load the model's state first. If it fails, nothing has
  // changed.
  void LoadState(const TensorMap& state, Location where = Location::current());

  // For replicas, which have equal parameters and gradients. Of each large parameter, Step then updates only this part,
  // and State has only its moments; LoadState still takes whole ones. Nothing is divided if an element's update depends
  // on other elements, as with Lamb or max_norm.
  void Divide(RowPart part, Location where = Location::current());
  // The parameters whose other parts the caller must fetch from the other replicas after each Step.
  std::span<const Tensor> divided();
  // The State of an undivided optimiser, from the one for each part in order.
  static TensorMap JoinState(std::span<Optimizer* const> optimizers);

 protected:
  static constexpr int kMaxMoments = 3;

  // What a rule keeps for each parameter, beside a count of steps. Those beyond `required` depend on its options.
  struct Moments {
    std::array<std::string_view, kMaxMoments> names;
    int required;
    // Whether the rule treats each element apart, and goes through ApplyRule.
    bool can_divide = false;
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
    RowPart part;  // What it updates, and has moments for.
    Tensor steps;
    std::array<Tensor, kMaxMoments> moments;
  };

  using Slots = PooledVector<std::reference_wrapper<Slot>>;

  explicit Optimizer(const Moments* kept) : kept_(kept) {}

  void AddParameters(ParameterSet parameters);
  void CheckGroup(int group, Location where) const;
  double lr_factor() const { return lr_factor_; }

  // Records the update of these slots, whose parameters have gradients.
  virtual void Update(int group, const Slots& slots) = 0;
  // What the built-in rules do for it.
  void ApplyRule(const internal::UpdateRule& rule, int group, const Slots& slots) const;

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
  std::deque<Regularization> regularizations_;
  std::vector<Tensor> parameters_;
  bool stale_ = false;  // Whether the slots lag behind the groups' parameters.
  RowPart part_;
  std::vector<Tensor> divided_;
  double lr_factor_ = 1;
  Compiled<void (*)(Optimizer*)> update_ = {[](Optimizer* self) { self->UpdateGroups(); }, {}};
};

// An optimiser whose groups each have these options.
template <typename Options>
class OptimizerWith : public Optimizer {
 public:
  Options& options(int group = 0, Location where = Location::current()) {
    CheckGroup(group, where);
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
  OptimizerWith(const Moments* kept, ParameterSet parameters, const Options& options, Location where)
      : Optimizer(kept) {
    AddGroup(std::move(parameters), options, where);
  }

  // Options may have changed since the last step.
  const Options& CheckedOptions(int group) const {
    options_[group].Check();
    return options_[group];
  }

 private:
  std::deque<Options> options_;
};

}  // namespace nnc

#endif  // MODELS_OPTIM_OPTIMIZER_H_
