// Building and calling modules.

#include "models/layers/module.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "models/layers/module_impl.h"

namespace nnc {

// A call in progress on this thread.
class Module::Frame {
 public:
  explicit Frame(Impl& module) : module_(module), outer_(innermost_), name_(module.name), training_(module.training) {
    if (outer_ != nullptr && !TakeNameFromCaller() && !module.CheckListed() && !HasMembers()) {
      training_ = outer_->training_;  // No Train or Eval would reach it.
    }
    innermost_ = this;
  }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame() { innermost_ = outer_; }

  static const Frame* innermost() { return innermost_; }
  const Frame* outer() const { return outer_; }
  Impl& module() const { return module_; }
  bool training() const { return training_; }
  // Empty for a lone op, which a scope around it would not make clearer.
  std::string_view scope() const { return module_.body->is_user_code || HasMembers() ? name_ : std::string_view(); }

 private:
  bool HasMembers() const { return !module_.members.tensors_.empty() || !module_.members.children_.empty(); }

  bool TakeNameFromCaller() {
    const auto& siblings = outer_->module_.members.children_;
    const auto found =
        std::ranges::find(siblings, &module_, [](const auto& child) { return child.second->impl_.get(); });
    if (found != siblings.end()) name_ = found->first;
    return found != siblings.end();
  }

  static inline constinit thread_local const Frame* innermost_ = nullptr;

  Impl& module_;
  const Frame* outer_;
  std::string_view name_;
  bool training_;
};

bool Module::Impl::CheckListed() {
  bool listed = Frame::innermost() == nullptr;
  for (const Frame* frame = Frame::innermost(); frame != nullptr && !listed; frame = frame->outer()) {
    frame->module().ForEachModule([&](const Impl& module) { listed |= &module == this; });
  }
  if (listed) return true;
  ForEachTensor([](const ModuleTensor& tensor) {
    if (!tensor.is_parameter_ || (tensor.defined() ? !tensor.requires_grad() : tensor.frozen_)) return;
    Fail(absl::StrCat("a module uses a layer that it does not list, so that layer's ", tensor.path_,
                      " would be neither trained nor saved: make it a member named in NNC_MEMBERS, or freeze it"));
  });
  return false;
}

bool IsTraining() {
  if (Module::Frame::innermost() == nullptr)
    Fail("IsTraining() is the mode of the running Module, and none is running");
  return Module::Frame::innermost()->training();
}

Module::Module() : Module(internal::MakeBody([](std::span<const Tensor> inputs) { return inputs; })) {}

Module::Module(std::unique_ptr<internal::ModuleBody> body) : impl_(std::make_shared<Impl>(std::move(body))) {
  const auto is_made = [](const auto& member) { return member.second->is_parameter_ && member.second->defined(); };
  if (std::ranges::count_if(impl_->members.tensors_, is_made) < impl_->body->parameter_count) {
    Fail("a module holds a Parameter that it does not list, which would be neither trained nor saved: see NNC_MEMBERS");
  }
  // Backwards, so that a tied tensor ends up with its first name.
  for (const auto slots = impl_->Slots(); const auto& [path, tensor] : std::views::reverse(slots)) {
    tensor->path_ = path;
    if (tensor->defined()) tensor->SetName(path);
  }
}

TensorList Module::Call(std::span<const Tensor> inputs, Location where) const {
  const CallSite site(where);
  const Frame frame(*impl_);
  std::optional<Scope> scope;
  if (!frame.scope().empty()) scope.emplace(frame.scope());

  internal::ModuleBody& body = *impl_->body;
  if (body.arity != internal::kAnyArity && body.arity != std::ssize(inputs)) {
    const std::string path = ScopePath(CurrentProvenance().scope);
    Fail(absl::StrCat(path, path.empty() ? "" : ": ", "a module that takes ", body.arity,
                      body.arity == 1 ? " input" : " inputs", " was given ", inputs.size()));
  }
  std::optional<UserCode> user_code;
  if (body.is_user_code) user_code.emplace();
  return body.Run(inputs);
}

Tensor Module::CallForOne(std::span<const Tensor> inputs, Location where) const {
  const CallSite site(where);
  TensorList outputs = Call(inputs);
  if (outputs.size() != 1) Fail(absl::StrCat("the module has ", outputs.size(), " outputs: use Call to get them"));
  return std::move(outputs.front());
}

Module Module::Named(std::string name) const {
  impl_->name = std::move(name);
  return *this;
}

const std::string& Module::name() const { return impl_->name; }

void Module::Train(bool training) const {
  impl_->ForEachModule([training](Impl& module) { module.training = training; });
}

bool Module::training() const { return impl_->training; }

Module Module::child(std::string_view path, Location where) const {
  const CallSite site(where);
  for (const auto& [name, child] : impl_->members.children_) {
    std::string_view rest = path;
    if (rest == name) return *child;
    if (absl::ConsumePrefix(&rest, name) && absl::ConsumePrefix(&rest, ".")) return child->child(rest);
  }
  Fail(absl::StrCat("no module is named ", path));
}

void Members::Add(std::string name, ModuleTensor& tensor) {
  CheckNew(name);
  tensors_.emplace_back(std::move(name), &tensor);
}

void Members::Add(std::string name, Module& module) {
  CheckNew(name);
  children_.emplace_back(std::move(name), &module);
}

void Members::Add(const std::string& name, std::vector<Module>& modules) {
  for (size_t i = 0; i < modules.size(); ++i) Add(absl::StrCat(name, ".", i), modules[i]);
}

std::string Members::TakeName(std::string_view& names) {
  const std::string_view name = names.substr(0, names.find(','));
  names.remove_prefix(std::min(name.size() + 1, names.size()));
  return std::string(absl::StripSuffix(absl::StripAsciiWhitespace(name), "_"));
}

void Members::CheckNew(const std::string& name) const {
  const auto clashes = [&](const auto& member) {
    return member.first == name || member.first.starts_with(name + ".") || name.starts_with(member.first + ".");
  };
  if (name.empty()) Fail("a module's member needs a name");
  if (std::ranges::any_of(tensors_, clashes) || std::ranges::any_of(children_, clashes)) {
    Fail("two members of a module are named " + name);
  }
}

}  // namespace nnc
