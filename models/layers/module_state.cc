// Listing, setting, loading, moving and cloning a module's parameters and buffers.

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "models/layers/module_impl.h"
#include "nnc/core/spelling.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/variable_id.h"
#include "nnc/ops/comparison.h"
#include "nnc/ops/reduction.h"

namespace nnc {
namespace {

std::string Describe(const Tensor& tensor) { return ToString(tensor.dtype(), tensor.shape()); }

bool SameValues(const Tensor& a, const Tensor& b) {
  if (a.shape() != b.shape()) return false;
  const Tensor other = b.To(a.device());
  return All(Where(IsNan(a), IsNan(other), a == other)).Item<bool>();
}

// Copies each variable once, so that ties survive.
class TiedCopies {
 public:
  Tensor Of(const Tensor& original, Device device) {
    const auto known = copies_.find(VariableId(original));
    if (known != copies_.end() && AreTied(known->second.first, original)) return known->second.second;
    Tensor copy = CopyAs(original.To(device), original.dtype(), original.layout().order());
    copy.SetName(std::string(original.name()));
    if (original.requires_grad()) copy.RequireGrad();
    copies_.try_emplace(VariableId(original), original, copy);
    return copy;
  }

 private:
  Initializing initializing_;
  absl::flat_hash_map<const void*, std::pair<Tensor, Tensor>> copies_;
};

}  // namespace

void Module::Impl::AppendSlots(const std::string& prefix, std::vector<Slot>& slots) const {
  for (const auto& [tensor_name, tensor] : members.tensors_) slots.push_back({prefix + tensor_name, tensor});
  for (const auto& [child_name, child] : members.children_) {
    child->impl_->AppendSlots(absl::StrCat(prefix, child_name, "."), slots);
  }
}

std::vector<Module::Slot> Module::Slots() const {
  std::vector<Slot> slots;
  impl_->AppendSlots("", slots);
  absl::flat_hash_map<const void*, size_t> firsts;
  for (size_t i = 0; i < slots.size(); ++i) {
    ModuleTensor& tensor = *slots[i].tensor;
    tensor.FollowTie();
    slots[i].first = firsts.try_emplace(tensor.Identity(), i).first->second;
    NNC_CHECK(!tensor.defined() || AreTied(*slots[slots[i].first].tensor, tensor));
  }
  return slots;
}

ModuleTensor& Module::Impl::Find(std::string_view path) const {
  const auto [owner, position] = Locate(path);
  if (owner == nullptr || position.is_child) {
    std::vector<Slot> slots;
    AppendSlots("", slots);
    std::vector<std::string_view> paths;
    for (const Slot& slot : slots) paths.emplace_back(slot.path);
    Fail(absl::StrCat("the module has no parameter or buffer named ", path, Suggestion(path, paths)));
  }
  ModuleTensor& tensor = *owner->members.tensors_[position.index].second;
  tensor.FollowTie();
  return tensor;
}

ModuleTensor& Module::slot(std::string_view path, Location where) const {
  const CallSite site(where);
  return impl_->Find(path);
}

void Module::Impl::CheckReplaces(const Slot& slot, const Tensor& value) {
  const ModuleTensor& own = *slot.tensor;
  if (!value.defined()) Fail(absl::StrCat("an undefined tensor was given for ", slot.path));
  if (own.defined() && own.shape() != value.shape()) {
    Fail(absl::StrCat(slot.path, " is ", Describe(own), ", but was given ", Describe(value)));
  }
  if (own.is_parameter_ && !IsFloat(value.dtype())) {
    Fail(absl::StrCat(slot.path, " is a parameter, so it holds floats, but was given ", Describe(value)));
  }
}

void Module::Freeze(bool frozen) const {
  impl_->ForEachTensor([frozen](ModuleTensor& tensor) { tensor.Freeze(frozen); });
}

TensorList Module::Parameters() const {
  TensorList parameters;
  impl_->ForEachTensor([&](ModuleTensor& tensor) {
    tensor.FollowTie();
    if (tensor.is_parameter_ && tensor.defined()) parameters.push_back(tensor);
  });
  return Distinct(parameters);
}

NamedTensors Module::NamedParameters() const {
  NamedTensors parameters;
  for (size_t i = 0; const auto& [path, tensor, first] : Slots()) {
    if (first == i++ && tensor->is_parameter_ && tensor->defined()) parameters.emplace_back(path, *tensor);
  }
  return parameters;
}

Tensor Module::tensor(std::string_view path, Location where) const {
  const CallSite site(where);
  impl_->CheckListed();
  const Tensor& tensor = impl_->Find(path);
  if (!tensor.defined()) Fail(absl::StrCat(path, " does not exist until the module's first call"));
  return tensor;
}

void Module::SetTensor(std::string_view path, const Tensor& tensor, Location where) const {
  const CallSite site(where);
  ModuleTensor& own = impl_->Find(path);
  Impl::CheckReplaces({std::string(path), &own}, tensor);
  own.Adopt(tensor);
}

TensorMap Module::State(Location where) const {
  const CallSite site(where);
  TensorMap state;
  const std::vector<Slot> slots = Slots();
  for (size_t i = 0; const auto& [path, tensor, first] : slots) {
    if (first == i++ && tensor->defined()) state.emplace(path, *tensor);
  }
  if (state.empty() && !slots.empty()) Fail("the module has no state until its first call");
  return state;
}

void Module::LoadState(const TensorMap& state, LoadOptions options, Location where) const {
  const CallSite site(where);
  if (IsTracing()) Fail("a module's state cannot be loaded inside a compiled function");
  const Initializing initializing;
  if (options.strict) {
    for (const auto& [path, value] : state) impl_->Find(path);
  }

  // Everything is checked and copied before anything is written: the state may hold this module's own tensors.
  const std::vector<Slot> slots = Slots();
  std::map<size_t, std::pair<Slot, Tensor>> writes;  // By Slot::first.
  for (const Slot& slot : slots) {
    const auto given = state.find(slot.path);
    if (given == state.end()) continue;
    Impl::CheckReplaces(slot, given->second);
    if (const auto earlier = writes.find(slot.first); earlier == writes.end()) {
      writes.try_emplace(slot.first, slot, slot.tensor->CopyOf(given->second));
    } else if (const std::string& path = earlier->second.first.path; !SameValues(state.at(path), given->second)) {
      Fail(absl::StrCat(path, " and ", slot.path, " are tied, but were given different values"));
    }
  }
  for (const Slot& slot : slots) {
    if (options.strict && !writes.contains(slot.first)) Fail("the state has no tensor named " + slot.path);
  }

  for (const auto& [slot, value] : std::views::values(writes)) {
    if (slot.tensor->defined()) {
      slot.tensor->CopyFrom(value);
    } else {
      slot.tensor->Adopt(value);
    }
  }
}

void Module::To(Device device, Location where) const {
  const CallSite site(where);
  if (IsTracing()) Fail("a module cannot be moved inside a compiled function");
  TiedCopies copies;
  impl_->ForEachTensor([](ModuleTensor& tensor) { tensor.FollowTie(); });
  impl_->ForEachTensor([&](Tensor& tensor) {
    if (tensor.defined() && tensor.device() != device) tensor = copies.Of(tensor, device);
  });
}

Module Module::Clone(Location where) const {
  const CallSite site(where);
  if (IsTracing()) Fail("a module cannot be cloned inside a compiled function");
  impl_->ForEachTensor([](ModuleTensor& tensor) { tensor.FollowTie(); });
  TiedCopies tensors;
  using Awaited = ModuleTensor::Awaited;
  absl::flat_hash_map<const Awaited*, std::shared_ptr<Awaited>> awaited;
  absl::flat_hash_map<std::shared_ptr<Impl>, std::shared_ptr<Impl>> modules;
  const auto replace = [&](const auto& self, std::shared_ptr<Impl>& module) -> void {
    if (!modules.contains(module)) {
      const auto copy = std::make_shared<Impl>(module->body->Copy());
      copy->name = module->name;
      copy->kind = module->kind;
      copy->training = module->training;
      for (const auto& [name, member] : copy->members.tensors_) {
        Tensor& tensor = *member;
        if (tensor.defined()) tensor = tensors.Of(tensor, tensor.device());
        if (member->awaited_ == nullptr) continue;
        const auto fresh = std::make_shared<Awaited>(*member->awaited_);
        member->awaited_ = awaited.try_emplace(member->awaited_.get(), fresh).first->second;
      }
      for (const auto& [name, child] : copy->members.children_) self(self, child->impl_);
      copy->IndexChildren();
      modules.emplace(module, copy);
    }
    module = modules.at(module);
  };
  Module clone = *this;
  replace(replace, clone.impl_);
  return clone;
}

}  // namespace nnc
