// The state behind a Module, and the walks over the tree that its members form.

#ifndef MODELS_LAYERS_MODULE_IMPL_H_
#define MODELS_LAYERS_MODULE_IMPL_H_

#include <memory>
#include <string>
#include <vector>

#include "models/layers/module.h"

namespace nnc {

struct Module::Impl {
  struct Slot {
    std::string path;
    ModuleTensor* tensor;
  };

  explicit Impl(std::unique_ptr<internal::ModuleBody> module_body) : body(std::move(module_body)) {
    body->ListMembers(members);
  }

  // These walk this module and all inside it, outermost first, and allocate nothing.
  template <typename Visitor>
  void ForEachModule(const Visitor& visit) {
    visit(*this);
    for (const auto& [child_name, child] : members.children_) child->impl_->ForEachModule(visit);
  }
  template <typename Visitor>
  void ForEachTensor(const Visitor& visit) {
    ForEachModule([&](const Impl& module) {
      for (const auto& [tensor_name, tensor] : module.members.tensors_) visit(*tensor);
    });
  }

  // Every path to a tensor, whether or not it exists yet, in the same order.
  std::vector<Slot> Slots(const std::string& prefix = "") const;
  // The first of them for each tensor that exists.
  std::vector<Slot> DistinctSlots() const;

  ModuleTensor& Find(std::string_view path) const;
  static void CheckReplaces(const Slot& slot, const Tensor& value);

  // Fails if this module is trained, but is used by a running one through which no optimiser would find it. Returns
  // whether the running ones list it.
  bool CheckListed();

  std::unique_ptr<internal::ModuleBody> body;
  Members members;
  std::string name;
  bool training = true;
};

}  // namespace nnc

#endif  // MODELS_LAYERS_MODULE_IMPL_H_
