#include "models/optim/optimizer.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "models/optim/update_rule.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/variable_id.h"

namespace nnc {
namespace {

// A smaller parameter stays in cache, where updating its other parts takes no longer than fetching them.
constexpr int64_t kMinDividedElements = int64_t{1} << 18;

bool SameTensor(const Tensor& a, const Tensor& b) { return a.SharesVariableWith(b); }

// A 16-bit parameter still has moments of f32.
Tensor NewMoment(const Tensor& parameter) {
  const Tensor zeros = Zeros({}, {ComputeType(parameter.dtype()), parameter.device()}).Expand(parameter.shape());
  return CopyAs(zeros, zeros.dtype(), parameter.layout().order());
}

Tensor NewSteps(const Tensor& parameter) { return Zeros({}, {kInt64, parameter.device()}); }

}  // namespace

Tensor RowPart::Of(const Tensor& whole) const {
  return count == 1 ? whole : whole.Slice(0, whole.size(0) * index / count, whole.size(0) * (index + 1) / count);
}

bool ParameterSet::Changed() {
  const TensorList present = model_.Parameters();
  if (std::ranges::equal(present, seen_, SameTensor)) return false;
  seen_.assign(present.begin(), present.end());
  return true;
}

NamedTensors ParameterSet::List() const {
  NamedTensors list;
  for (const Selector::Match& match : selector_.In(model_)) {
    if (match.parameter().defined()) list.emplace_back(match.name(), match.parameter());
  }
  for (const Tensor& tensor : tensors_) list.emplace_back(absl::StrCat(list.size()), tensor);
  return list;
}

const Tensor& Optimizer::Slot::Steps() {
  if (!steps.defined()) {
    const Initializing initializing;
    steps = NewSteps(parameter).SetName(name + ".step");
  }
  return steps;
}

const Tensor& Optimizer::Slot::Moment(int index) {
  if (!moments[index].defined()) {
    const Initializing initializing;
    moments[index] = NewMoment(part.Of(parameter)).SetName(absl::StrCat(name, ".", kept->names[index]));
  }
  return moments[index];
}

void Optimizer::Slot::ForEachState(const std::function<void(std::string_view, Tensor&)>& visit) {
  visit("step", steps);
  for (int i = 0; i < kMaxMoments; ++i) visit(kept->names[i], moments[i]);
}

void Optimizer::AddParameters(ParameterSet parameters) {
  for (const Tensor& tensor : parameters.tensors_) {
    if (!tensor.requires_grad()) Fail("optimizer: a tensor that is to be trained needs RequireGrad() first");
  }
  parameters.List();  // A typo in its selector fails here, and not in the first step.
  groups_.push_back({std::move(parameters), {}});
  regularizations_.push_back(regularizations_.empty() ? Regularization() : regularizations_.front());
  stale_ = true;
}

void Optimizer::CheckGroup(int group, Location where) const {
  if (group < 0 || group >= std::ssize(groups_))
    throw Error(absl::StrCat("optimizer: there is no group ", group), where);
}

Regularization& Optimizer::regularization(int group, Location where) {
  CheckGroup(group, where);
  return regularizations_[group];
}

void Optimizer::FollowModels() {
  for (Group& group : groups_) stale_ |= group.parameters.Changed();
  if (stale_) AssignSlots();
  stale_ = false;
}

// State stays with its parameter, or with its name if the parameter was replaced or moved.
void Optimizer::AssignSlots() {
  const Initializing initializing;
  absl::flat_hash_map<const void*, const Slot*> by_variable;
  absl::flat_hash_map<std::string_view, const Slot*> by_name;
  for (const Group& group : groups_) {
    for (const Slot& old : group.slots) {
      by_variable.emplace(VariableId(old.parameter), &old);
      by_name.emplace(old.name, &old);
    }
  }
  const auto inherit = [&](Slot& slot) {
    const Slot* found = by_variable[VariableId(slot.parameter)];
    const bool is_replaced = found == nullptr;
    if (is_replaced && by_name.contains(slot.name)) found = by_name.at(slot.name);
    if (found == nullptr) return;
    slot.steps = found->steps;
    slot.moments = found->moments;
    slot.ForEachState([&](std::string_view suffix, Tensor& state) {
      if (!state.defined()) return;
      // A copy, because the old parameter may live on under another name.
      if (is_replaced) state = state.To(slot.parameter.device()).Clone();
      state.SetName(absl::StrCat(slot.name, ".", suffix));
    });
  };

  std::vector<std::vector<Slot>> slots(groups_.size());
  absl::flat_hash_map<const void*, Tensor> taken;
  for (int group = static_cast<int>(groups_.size()) - 1; group >= 0; --group) {
    const std::string prefix = group == 0 ? "" : absl::StrCat("group", group, ".");
    for (const auto& [name, parameter] : groups_[group].parameters.List()) {
      const auto [earlier, is_new] = taken.try_emplace(VariableId(parameter), parameter);
      if (!is_new && AreTied(earlier->second, parameter)) continue;
      const bool is_large = parameter.count() >= kMinDividedElements && parameter.size(0) >= part_.count;
      inherit(slots[group].emplace_back(Slot{kept_, prefix + name, parameter, is_large ? part_ : RowPart()}));
    }
  }
  parameters_.clear();
  divided_.clear();
  for (size_t group = 0; group < groups_.size(); ++group) {
    groups_[group].slots = std::move(slots[group]);
    for (const Slot& slot : groups_[group].slots) {
      parameters_.push_back(slot.parameter);
      if (slot.part.count > 1) divided_.push_back(slot.parameter);
    }
  }
}

std::span<const Tensor> Optimizer::parameters() {
  FollowModels();
  return parameters_;
}

std::span<const Tensor> Optimizer::divided() {
  FollowModels();
  return divided_;
}

void Optimizer::Minimize(const Tensor& loss, Location where) {
  const CallSite site(where);
  Backward(loss);
  ApplyGradients();
}

void Optimizer::Backward(const Tensor& loss, Location where) { nnc::Backward(loss, parameters(), where); }

void Optimizer::Step(Location where) {
  const CallSite site(where);
  FollowModels();
  ApplyGradients();
}

void Optimizer::ApplyGradients() {
  const NoGrad no_grad;
  const Scope scope("optimizer");
  update_(this);
  for (const Tensor& parameter : parameters_) parameter.ClearGrad();
}

void Optimizer::UpdateGroups() {
  for (int group = 0; group < std::ssize(groups_); ++group) {
    Slots slots;
    slots.reserve(groups_[group].slots.size());
    for (Slot& slot : groups_[group].slots) {
      if (slot.parameter.requires_grad() && slot.parameter.grad().defined()) slots.emplace_back(slot);
    }
    if (!slots.empty()) Update(group, slots);
  }
}

void Optimizer::ClearGrad() {
  for (const Tensor& parameter : parameters()) parameter.ClearGrad();
}

void Optimizer::SetLrFactor(double factor, Location where) {
  const CallSite site(where);
  internal::RequireNonNegative("optimizer: the learning rate's factor", factor);
  lr_factor_ = factor;
}

TensorMap Optimizer::State() {
  FollowModels();
  TensorMap state;
  for (Group& group : groups_) {
    for (Slot& slot : group.slots) {
      slot.ForEachState([&](std::string_view suffix, const Tensor& tensor) {
        if (tensor.defined()) state.emplace(absl::StrCat(slot.name, ".", suffix), tensor);
      });
    }
  }
  return state;
}

void Optimizer::LoadState(const TensorMap& state, Location where) {
  const CallSite site(where);
  if (IsTracing()) Fail("optimizer: its state cannot be loaded inside a compiled function");
  FollowModels();
  const NoGrad no_grad;
  TensorMap unused = state;
  std::vector<Group> loaded = groups_;
  for (Group& group : loaded) {
    for (Slot& slot : group.slots) slot.Load(unused);
  }
  if (!unused.empty()) {
    Fail(absl::StrCat("optimizer: ", unused.begin()->first, " is not the state of any of its ", parameters_.size(),
                      " parameters", parameters_.empty() ? "; load the model's state first" : ""));
  }
  groups_ = std::move(loaded);
}

void Optimizer::Divide(RowPart part, Location where) {
  const CallSite site(where);
  if (part.index < 0 || part.index >= part.count) {
    Fail(absl::StrCat("optimizer: there is no part ", part.index, " of ", part.count));
  }
  if (part_.count > 1) Fail("optimizer: it is divided already");
  const auto bounds_norm = [](const Regularization& r) { return r.max_norm.has_value(); };
  if (!kept_->can_divide || std::ranges::any_of(regularizations_, bounds_norm)) return;
  const TensorMap state = State();
  part_ = part;
  stale_ = true;
  LoadState(state);
}

TensorMap Optimizer::JoinState(std::span<Optimizer* const> optimizers) {
  std::vector<TensorMap> states;
  for (Optimizer* optimizer : optimizers) states.push_back(optimizer->State());
  TensorMap joined = states.at(0);
  for (const Group& group : optimizers.front()->groups_) {
    for (const Slot& slot : group.slots) {
      for (int i = 0; i < kMaxMoments && slot.part.count > 1; ++i) {
        if (!slot.moments[i].defined()) continue;
        const std::string name = absl::StrCat(slot.name, ".", slot.kept->names[i]);
        const Tensor& whole = joined[name] = NewMoment(slot.parameter);
        for (RowPart part = {0, slot.part.count}; part.index < part.count; ++part.index) {
          // One whose first step has failed may not have made its zeros yet.
          const TensorMap& state = states.at(part.index);
          if (state.contains(name)) part.Of(whole).CopyFrom(state.at(name));
        }
      }
    }
  }
  return joined;
}

void Optimizer::Slot::Load(TensorMap& state) {
  steps = {};
  moments = {};
  const auto take = [&](std::string_view suffix, const Dims& shape) {
    const auto given = state.extract(absl::StrCat(name, ".", suffix));
    if (given.empty()) return Tensor();
    if (given.mapped().shape() != shape) {
      Fail(absl::StrCat("optimizer: ", given.key(), " must be ", ToString(shape), ", not ",
                        ToString(given.mapped().shape())));
    }
    return given.mapped();
  };
  const Tensor given_steps = take("step", {});
  const bool stepped = given_steps.defined();
  if (stepped) Steps().CopyFrom(given_steps);
  for (int i = 0; i < kMaxMoments && !kept->names[i].empty(); ++i) {
    const Tensor given = take(kept->names[i], parameter.shape());
    const bool present = given.defined();
    if (present) Moment(i).CopyFrom(part.Of(given));
    if (present != stepped && (present || i < kept->required)) {
      Fail(absl::StrCat("optimizer: the state has no ", name, ".", present ? "step" : kept->names[i]));
    }
  }
}

}  // namespace nnc
