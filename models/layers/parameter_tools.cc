#include "models/layers/parameter_tools.h"

#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"

namespace nnc {
namespace {

using Match = Selector::Match;

[[noreturn]] void FailUnmade(const std::string& name) { Fail(name + " does not exist until the module's first call"); }

std::vector<Match> Decided(const Module& model, const Selector& selector) {
  std::string undecided;
  std::vector<Match> matches = selector.In(model, &undecided);
  if (!undecided.empty()) FailUnmade(undecided);
  return matches;
}

std::vector<Match> Existing(const Module& model, const Selector& selector) {
  std::vector<Match> matches = Decided(model, selector);
  for (const Match& match : matches) {
    if (!match.parameter().defined()) FailUnmade(match.name());
  }
  return matches;
}

// Where `model` has the names of each match. Two models need not tie alike, so any one name will do.
std::vector<std::vector<std::string>> NamesIn(const Module& model, const std::vector<Match>& matches) {
  std::set<std::string> paths;
  for (Module::Slot& slot : model.Slots()) paths.insert(std::move(slot.path));
  std::vector<std::vector<std::string>> names;
  for (const Match& match : matches) {
    std::vector<std::string>& shared = names.emplace_back();
    for (const Module::Slot& slot : match.slots) {
      if (paths.contains(slot.path)) shared.push_back(slot.path);
    }
    if (shared.empty()) Fail(absl::StrCat("only one of the two models has a parameter named ", match.name()));
    for (const std::string& name : shared) {
      const Tensor& other = model.slot(name);
      if (other.defined() && other.shape() != match.parameter().shape()) {
        Fail(absl::StrCat(name, " is ", ToString(other.shape()), " in one model and ",
                          ToString(match.parameter().shape()), " in the other"));
      }
    }
  }
  return names;
}

template <typename Function, typename... Arguments>
void WriteResult(const Tensor& target, const Function& function, const Arguments&... arguments) {
  const NoGrad no_grad;
  const Tensor result = [&] {
    const UserCode user_code;
    return function(target, arguments...);
  }();
  target.CopyFrom(result);
}

}  // namespace

NamedTensors SelectParameters(const Module& model, const Selector& selector, Location where) {
  const CallSite site(where);
  NamedTensors parameters;
  for (const Match& match : Existing(model, selector)) parameters.emplace_back(match.name(), match.parameter());
  return parameters;
}

void SetParameters(const Module& model, const Operand& value, const Selector& selector) {
  const CallSite site(value.where());
  const NoGrad no_grad;
  const std::vector<Match> matches = Existing(model, selector);
  for (const Match& match : matches) value.layout().Expand(match.parameter().shape());  // Fails before any write.
  for (const Match& match : matches) match.parameter().CopyFrom(value);
}

void MapParameters(const Module& model, const MapFunction& function, const Selector& selector, Location where) {
  const CallSite site(where);
  for (const Match& match : Existing(model, selector)) WriteResult(match.parameter(), function);
}

void MapGradients(const Module& model, const MapFunction& function, const Selector& selector, Location where) {
  const CallSite site(where);
  for (const Match& match : selector.In(model)) {
    const Tensor& parameter = match.parameter();
    if (parameter.defined() && parameter.grad().defined()) WriteResult(parameter.grad(), function);
  }
}

void ZipMapParameters(const Module& model, const Module& source, const ZipFunction& function, const Selector& selector,
                      Location where) {
  const CallSite site(where);
  const NoGrad no_grad;
  const std::vector<Match> matches = Existing(model, selector);
  std::vector<Tensor> others;
  for (const auto& names : NamesIn(source, matches)) {
    if (!others.emplace_back(source.slot(names.front())).defined()) FailUnmade(names.front());
  }
  for (size_t i = 0; i < matches.size(); ++i) {
    const Tensor& own = matches[i].parameter();
    WriteResult(own, function, others[i].To(own.device()));
  }
}

void CopyParameters(const Module& model, const Module& source, const Selector& selector, Location where) {
  const CallSite site(where);
  const std::vector<Match> matches = Existing(source, selector);
  TensorMap state;
  for (size_t i = 0; const auto& names : NamesIn(model, matches)) {
    for (const std::string& name : names) state.emplace(name, matches[i].parameter());
    ++i;
  }
  model.LoadState(state, {.strict = false});
}

void ShareParameters(const Module& model, const Module& source, const Selector& selector, Location where) {
  const CallSite site(where);
  const std::vector<Match> matches = Existing(source, selector);
  for (size_t i = 0; const auto& names : NamesIn(model, matches)) {
    for (const std::string& name : names) model.slot(name).TieTo(*matches[i].slots.front().tensor);
    ++i;
  }
}

void Tie(const Module& model, std::string_view path, const Module& source, std::string_view source_path,
         Location where) {
  const CallSite site(where);
  model.slot(path).TieTo(source.slot(source_path));
}

void Freeze(const Module& model, const Selector& selector, bool frozen, Location where) {
  const CallSite site(where);
  for (const Match& match : Decided(model, selector)) {
    for (const Module::Slot& slot : match.slots) slot.tensor->Freeze(frozen);
  }
}

void Initialize(const Module& model, const std::function<void(const Tensor&)>& initialize, const Selector& selector,
                Location where) {
  const CallSite site(where);
  for (const Match& match : Decided(model, selector)) match.slots.front().tensor->Initialize(initialize);
}

TensorMap Translate(const TensorMap& state, const StateHooks& hooks, Location where) {
  const CallSite site(where);
  const NoGrad no_grad;
  TensorMap translated;
  for (const auto& [old_name, tensor] : state) {
    const std::string name = hooks.rename ? hooks.rename(old_name) : old_name;
    if (name.empty()) continue;
    if (translated.contains(name)) Fail(absl::StrCat(old_name, " and another tensor are both renamed to ", name));
    translated.emplace(name, hooks.convert ? hooks.convert(name, tensor) : tensor);
  }
  return translated;
}

}  // namespace nnc
