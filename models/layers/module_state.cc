// Listing, setting, loading, moving and cloning a module's parameters and buffers.

#include <algorithm>
#include <iterator>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "models/layers/module_impl.h"
#include "nnc/dynamic/basic_ops.h"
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
    for (const auto& [known, copy] : copies_) {
      if (AreTied(known, original)) return copy;
    }
    Tensor copy = CopyAs(original.To(device), original.dtype(), original.layout().order());
    copy.SetName(std::string(original.name()));
    if (original.requires_grad()) copy.RequireGrad();
    copies_.emplace_back(original, copy);
    return copy;
  }

 private:
  Initializing initializing_;
  std::vector<std::pair<Tensor, Tensor>> copies_;
};

}  // namespace

std::vector<Module::Impl::Slot> Module::Impl::Slots(const std::string& prefix) const {
  std::vector<Slot> slots;
  slots.reserve(members.tensors_.size());
  for (const auto& [tensor_name, tensor] : members.tensors_) slots.push_back({prefix + tensor_name, tensor});
  for (const auto& [child_name, child] : members.children_) {
    std::ranges::move(child->impl_->Slots(absl::StrCat(prefix, child_name, ".")), std::back_inserter(slots));
  }
  return slots;
}

std::vector<Module::Impl::Slot> Module::Impl::DistinctSlots() const {
  std::vector<Slot> distinct;
  for (Slot& slot : Slots()) {
    const auto tied = [&](const Slot& earlier) { return AreTied(*earlier.tensor, *slot.tensor); };
    if (slot.tensor->defined() && std::ranges::none_of(distinct, tied)) distinct.push_back(std::move(slot));
  }
  return distinct;
}

ModuleTensor& Module::Impl::Find(std::string_view path) const {
  const auto search = [](const auto& self, const Impl& module, std::string_view rest) -> ModuleTensor* {
    for (const auto& [tensor_name, tensor] : module.members.tensors_) {
      if (tensor_name == rest) return tensor;
    }
    for (const auto& [child_name, child] : module.members.children_) {
      if (rest.starts_with(child_name) && rest.substr(child_name.size()).starts_with('.')) {
        return self(self, *child->impl_, rest.substr(child_name.size() + 1));
      }
    }
    return nullptr;
  };
  ModuleTensor* tensor = search(search, *this, path);
  if (tensor == nullptr) Fail(absl::StrCat("the module has no parameter or buffer named ", path));
  return *tensor;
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
  impl_->ForEachTensor([frozen](ModuleTensor& tensor) {
    tensor.frozen_ = frozen;
    if (tensor.is_parameter_ && tensor.defined()) tensor.RequireGrad(!frozen);
  });
}

TensorList Module::Parameters() const {
  TensorList parameters;
  impl_->ForEachTensor([&](const ModuleTensor& tensor) {
    const auto tied = [&](const Tensor& earlier) { return AreTied(earlier, tensor); };
    if (tensor.is_parameter_ && tensor.defined() && std::ranges::none_of(parameters, tied))
      parameters.push_back(tensor);
  });
  return parameters;
}

NamedTensors Module::NamedParameters() const {
  NamedTensors parameters;
  for (const auto& [path, tensor] : impl_->DistinctSlots()) {
    if (tensor->is_parameter_) parameters.emplace_back(path, *tensor);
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
  for (const auto& [path, tensor] : impl_->DistinctSlots()) state.emplace(path, *tensor);
  if (state.empty() && !impl_->Slots().empty()) Fail("the module has no state until its first call");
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
  const std::vector<Impl::Slot> slots = impl_->Slots();
  const auto same = [](const ModuleTensor* a, const ModuleTensor* b) { return a == b || AreTied(*a, *b); };
  std::vector<std::pair<Impl::Slot, Tensor>> writes;
  const auto write_to = [&](const Impl::Slot& slot) {
    return std::ranges::find_if(writes, [&](const auto& write) { return same(write.first.tensor, slot.tensor); });
  };
  for (const Impl::Slot& slot : slots) {
    const auto given = state.find(slot.path);
    if (given == state.end()) continue;
    Impl::CheckReplaces(slot, given->second);
    if (const auto earlier = write_to(slot); earlier == writes.end()) {
      writes.emplace_back(slot, slot.tensor->CopyOf(given->second));
    } else if (!SameValues(state.at(earlier->first.path), given->second)) {
      Fail(absl::StrCat(earlier->first.path, " and ", slot.path, " are tied, but were given different values"));
    }
  }
  for (const Impl::Slot& slot : slots) {
    if (options.strict && write_to(slot) == writes.end()) Fail("the state has no tensor named " + slot.path);
  }

  for (const auto& [slot, value] : writes) {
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
  impl_->ForEachTensor([&](Tensor& tensor) {
    if (tensor.defined() && tensor.device() != device) tensor = copies.Of(tensor, device);
  });
}

Module Module::Clone(Location where) const {
  const CallSite site(where);
  if (IsTracing()) Fail("a module cannot be cloned inside a compiled function");
  TiedCopies tensors;
  absl::flat_hash_map<std::shared_ptr<Impl>, std::shared_ptr<Impl>> modules;
  const auto replace = [&](const auto& self, std::shared_ptr<Impl>& module) -> void {
    if (!modules.contains(module)) {
      const auto copy = std::make_shared<Impl>(module->body->Copy());
      copy->name = module->name;
      copy->training = module->training;
      for (const auto& [name, member] : copy->members.tensors_) {
        Tensor& tensor = *member;
        if (tensor.defined()) tensor = tensors.Of(tensor, tensor.device());
      }
      for (const auto& [name, child] : copy->members.children_) self(self, child->impl_);
      modules.emplace(module, copy);
    }
    module = modules.at(module);
  };
  Module clone = *this;
  replace(replace, clone.impl_);
  return clone;
}

}  // namespace nnc
