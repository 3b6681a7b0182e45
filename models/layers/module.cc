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
    // No Train or Eval would reach an unlisted module. One with state, such as a frozen network, keeps its own mode.
    const bool is_reached = outer_ == nullptr || (TakeNameFromCaller() && !outer_->follows_caller_);
    follows_caller_ = !is_reached && !module.CheckListed() && !HasState();
    if (follows_caller_) training_ = outer_->training_;
    innermost_ = this;
  }
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  ~Frame() { innermost_ = outer_; }

  static const Frame* innermost() { return innermost_; }
  const Frame* outer() const { return outer_; }
  Impl& module() const { return module_; }
  std::string_view name() const { return name_; }
  bool training() const { return training_; }
  bool follows_caller() const { return follows_caller_; }
  // Empty for a lone op, which a scope around it would not make clearer.
  std::string_view scope() const { return module_.body->is_user_code || HasMembers() ? name_ : std::string_view(); }

 private:
  bool HasMembers() const { return !module_.members.tensors_.empty() || !module_.members.children_.empty(); }

  bool HasState() const {
    bool has_state = false;
    module_.ForEachTensor([&](const ModuleTensor& /*tensor*/) { has_state = true; });
    return has_state;
  }

  bool TakeNameFromCaller() {
    const std::string* name = outer_->module_.NameOf(module_);
    if (name != nullptr) name_ = *name;
    return name != nullptr;
  }

  static inline constinit thread_local const Frame* innermost_ = nullptr;

  Impl& module_;
  const Frame* outer_;
  std::string_view name_;
  bool training_;
  bool follows_caller_ = false;
};

void Module::Impl::IndexChildren() {
  child_index.clear();
  for (size_t i = 0; i < members.children_.size(); ++i)
    child_index.emplace(members.children_[i].second->impl_.get(), i);
}

const std::string* Module::Impl::NameOf(const Impl& child) const {
  const auto is_child = [&](const auto& member) { return member.second->impl_.get() == &child; };
  const auto& children = members.children_;
  const auto known = child_index.find(&child);
  if (known != child_index.end() && is_child(children[known->second])) return &children[known->second].first;
  // A struct may have assigned to its member since.
  const auto found = std::ranges::find_if(children, is_child);
  return found == children.end() ? nullptr : &found->first;
}

std::pair<const Module::Impl*, Members::Position> Module::Impl::Locate(std::string_view path) const {
  const auto& positions = members.positions_;
  if (const auto whole = positions.find(path); whole != positions.end()) return {this, whole->second};
  for (size_t dot = path.find('.'); dot != std::string_view::npos; dot = path.find('.', dot + 1)) {
    const auto outer = positions.find(path.substr(0, dot));
    if (outer == positions.end() || !outer->second.is_child) continue;
    return members.children_[outer->second.index].second->impl_->Locate(path.substr(dot + 1));
  }
  return {};
}

bool Module::Impl::CheckListed() {
  bool listed = Frame::innermost() == nullptr;
  for (const Frame* frame = Frame::innermost(); frame != nullptr && !listed; frame = frame->outer()) {
    if (frame->follows_caller()) continue;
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
  std::vector<Slot> slots;
  impl_->AppendSlots("", slots);
  // Backwards, so that a tied tensor ends up with its first name.
  for (const auto& [path, tensor, first] : std::views::reverse(slots)) {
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
  internal::CallObserver* const observer = internal::CallObserver::current;
  if (observer != nullptr) observer->Enter(frame.name());
  TensorList outputs = body.Run(inputs);
  if (observer != nullptr) observer->Leave(*this, body, inputs, outputs);
  return outputs;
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

Module Module::OfKind(std::string kind) const {
  impl_->kind = std::move(kind);
  return *this;
}

const std::string& Module::kind() const { return impl_->kind; }

void Module::Train(bool training) const {
  impl_->ForEachModule([training](Impl& module) { module.training = training; });
}

bool Module::training() const { return impl_->training; }

InferenceMode::InferenceMode(const Module& model) : model_(model) {
  model.impl_->ForEachModule([&](Module::Impl& module) {
    if (!module.training) return;
    training_.push_back(&module);
    module.training = false;
  });
}

InferenceMode::~InferenceMode() {
  for (Module::Impl* module : training_) module->training = true;
}

Module Module::child(std::string_view path, Location where) const {
  const CallSite site(where);
  const auto [owner, position] = impl_->Locate(path);
  if (owner == nullptr || !position.is_child) Fail(absl::StrCat("no module is named ", path));
  return *owner->members.children_[position.index].second;
}

void Members::Add(std::string name, ModuleTensor& tensor) {
  Claim(name, {.is_child = false, .index = tensors_.size()});
  tensors_.emplace_back(std::move(name), &tensor);
}

void Members::Add(std::string name, Module& module) {
  Claim(name, {.is_child = true, .index = children_.size()});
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

void Members::Claim(const std::string& name, Position position) {
  if (name.empty()) Fail("a module's member needs a name");
  const auto inner = positions_.lower_bound(name + ".");
  bool clashes = inner != positions_.end() && inner->first.starts_with(name + ".");
  for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    clashes |= positions_.contains(std::string_view(name).substr(0, dot));
  }
  if (clashes || !positions_.emplace(name, position).second) Fail("two members of a module are named " + name);
}

}  // namespace nnc
