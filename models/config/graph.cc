#include "models/config/graph.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nnc/core/spelling.h"

namespace nnc::configuration {

const std::string& ReadName(const Json& name) {
  constexpr size_t kLongest = 64;
  const std::string& text = name.AsString();
  if (text.size() > kLongest) name.Fail(absl::StrCat("a name may have at most ", kLongest, " bytes"));
  const auto is_barred = [](char letter) { return letter == '.' || letter == '*' || absl::ascii_iscntrl(letter); };
  if (std::ranges::any_of(text, is_barred) || std::ranges::all_of(text, absl::ascii_isdigit)) {
    name.Fail(Quoted(text) + " cannot be a name, which needs more than digits, and has no . or * or control character");
  }
  return text;
}

std::vector<ConfigInput> ReadInputs(const Json& graph) {
  const Json* declared = graph.is_object() ? graph.Find("inputs") : nullptr;
  if (declared == nullptr) return {};
  std::vector<ConfigInput> inputs;
  for (const Json& entry : OneOrMore(*declared)) {
    ConfigInput input = {ReadName(entry.is_object() ? entry["name"] : entry)};
    if (entry.is_object()) {
      entry.AllowOnly({"name", "shape", "dtype", "if", "unless"});
      if (const Json* shape = entry.Find("shape")) input.shape = ReadDims(*shape, 1);
      if (const Json* dtype = entry.Find("dtype")) input.dtype = ReadDType(*dtype);
    }
    if (IsOn(entry)) inputs.push_back(std::move(input));
  }
  if (inputs.empty()) declared->Fail("there must be at least one input");
  return inputs;
}

Graph::Graph(const Json& description) : place_(description.Replaced({})), inputs_(ReadInputs(description)) {
  if (inputs_.empty()) Claim(place_, "input", {0});
  for (int64_t i = 0; i < std::ssize(inputs_); ++i) Claim(description["inputs"], inputs_[i].name, {0, i});
}

void Graph::Claim(const Json& place, const std::string& name, Source source) {
  if (!names_.emplace(name, source).second) place.Fail(absl::StrCat("the name ", Quoted(name), " is taken"));
}

Graph::Source Graph::Find(const Json& reference) const {
  const std::string_view text = reference.AsString();
  const std::string_view name = text.substr(0, text.find('.'));
  const auto found = names_.find(name);
  if (found == names_.end()) {
    const auto keys = std::views::keys(names_);
    reference.Fail(absl::StrCat(Quoted(name), " is neither an input nor an earlier layer of this list",
                                is_partial_ ? " that is turned on" : "",
                                Suggestion(name, Words(keys.begin(), keys.end()))));
  }
  Source source = found->second;
  if (name == text) return source;
  if (source.output != kAll || !absl::SimpleAtoi(text.substr(name.size() + 1), &source.output) || source.output < 0) {
    reference.Fail(Quoted(text) + R"( is not one of several outputs, such as "halves.0")");
  }
  return source;
}

std::vector<Graph::Source> Graph::Connect(const Json* references) {
  std::vector<Source> sources;
  if (references == nullptr) {
    sources.push_back({steps_.size()});
  } else {
    for (const Json& reference : OneOrMore(*references)) {
      if (reference.is_object()) reference.AllowOnly({"name", "if", "unless"});
      is_partial_ |= !IsOn(reference);
      if (IsOn(reference)) sources.push_back(Find(reference.is_object() ? reference["name"] : reference));
    }
    if (sources.empty()) references->Fail("names nothing");
  }
  for (const Source& source : sources) last_readers_[source.result] = steps_.size() + 1;
  return sources;
}

void Graph::Add(const Json& entry, std::string name, std::string path, Module layer, const Json* from) {
  if (std::exchange(needs_from_, false) && from == nullptr) {
    entry.Fail(R"(this needs a "from", because the layer before it has one and is turned off)");
  }
  std::vector<Source> sources = Connect(from);
  Claim(entry, name, {steps_.size() + 1});
  steps_.push_back({entry.Replaced({}), std::move(name), std::move(path), std::move(layer), std::move(sources)});
  last_readers_.push_back(0);
}

void Graph::Skip(const Json& entry) {
  is_partial_ = true;
  const bool is_replaced = !steps_.empty() && entry.Get<std::string>("name", "") == steps_.back().name;
  needs_from_ |= entry.Find("from") != nullptr && !is_replaced;
}

Module Graph::Finish(const Json* outputs) && {
  outputs_ = Connect(outputs);
  // What is turned off may have been its reader.
  for (size_t i = 0; i < steps_.size() && !is_partial_; ++i) {
    if (last_readers_[i + 1] == 0) steps_[i].place.Fail(R"(nothing uses this layer: name it in a "from" or "outputs")");
  }
  return Module(internal::MakeBody(std::move(*this)));
}

void Graph::ListMembers(Members& members) {
  for (Step& step : steps_) members.Add(step.name, step.layer);
}

void Graph::CheckInputs(std::span<const Tensor> inputs) const {
  if (!inputs_.empty() && inputs.size() != inputs_.size()) {
    const auto append_name = [](std::string* names, const ConfigInput& input) { *names += Quoted(input.name); };
    place_.Fail(absl::StrCat("takes ", absl::StrJoin(inputs_, ", ", append_name), ", but was given ", inputs.size(),
                             inputs.size() == 1 ? " input" : " inputs"));
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const std::optional<Dims>& example = inputs_[i].shape;
    const Dims& shape = inputs[i].shape();
    if (example && (shape.empty() || !std::ranges::equal(*example, std::span(shape).subspan(1)))) {
      place_.Fail(absl::StrCat("the input ", Quoted(inputs_[i].name), " is a batch of ", ToString(*example),
                               ", so it cannot be ", ToString(shape)));
    }
  }
}

TensorList Graph::Gather(const std::vector<Source>& sources, const PooledVector<TensorList>& results) {
  TensorList tensors;
  for (const auto [result, output] : sources) {
    const TensorList& given = results[result];
    if (output >= std::ssize(given)) Fail(absl::StrCat("there is no output number ", output, " among ", given.size()));
    if (output == kAll) {
      tensors.insert(tensors.end(), given.begin(), given.end());
    } else {
      tensors.push_back(given[output]);
    }
    // Each identity that takes a result twice would double them.
    if (std::ssize(tensors) > kMaxLayers) Fail(absl::StrCat("there are more than ", kMaxLayers, " tensors here"));
  }
  return tensors;
}

TensorList Graph::operator()(std::span<const Tensor> inputs) const {
  CheckInputs(inputs);
  PooledVector<TensorList> results;
  results.reserve(steps_.size() + 1);
  results.emplace_back(inputs.begin(), inputs.end());
  try {
    for (const Step& step : steps_) {
      const TensorList arguments = Gather(step.sources, results);
      for (const Source& source : step.sources) {
        if (last_readers_[source.result] == results.size()) results[source.result].clear();
      }
      results.push_back(step.layer.Call(arguments));
    }
    return Gather(outputs_, results);
  } catch (const Error& error) {
    if (results.size() > steps_.size()) Rethrow(error, place_, "in its outputs: ");
    const Step& step = steps_[results.size() - 1];
    Rethrow(error, step.place, absl::StrCat("in layer ", step.path, ": "));
  }
}

}  // namespace nnc::configuration
