// The state behind a Module, and the walks over the tree that its members form.

#ifndef MODELS_LAYERS_MODULE_IMPL_H_
#define MODELS_LAYERS_MODULE_IMPL_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "models/layers/module.h"

namespace nnc {

struct Module::Impl {
  explicit Impl(std::unique_ptr<internal::ModuleBody> module_body) : body(std::move(module_body)) {
    body->ListMembers(members);
    IndexChildren();
  }

  void IndexChildren();
  // The first name that it has for `child`, or null.
  const std::string* NameOf(const Impl& child) const;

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

  // As Module::Slots, but blind to ties.
  void AppendSlots(const std::string& prefix, std::vector<Slot>& slots) const;

  // The module that lists the member at `path`, and its position there. The module is null if there is no such member.
  std::pair<const Impl*, Members::Position> Locate(std::string_view path) const;
  ModuleTensor& Find(std::string_view path) const;
  static void CheckReplaces(const Slot& slot, const Tensor& value);

  // Fails if this module is trained, but is used by a running one through which no optimiser would find it. Returns
  // whether the running ones list it.
  bool CheckListed();

  std::unique_ptr<internal::ModuleBody> body;
  Members members;
  absl::flat_hash_map<const Impl*, size_t> child_index;
  std::string name;
  std::string kind;
  bool training = true;
};

}  // namespace nnc

#endif  // MODELS_LAYERS_MODULE_IMPL_H_
