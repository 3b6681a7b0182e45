#include "models/layers/containers.h"

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"

namespace nnc {
namespace {

// A layer that is used twice keeps its one name.
void ListByPosition(std::vector<Module>& layers, Members& members) {
  absl::flat_hash_set<const void*> listed;
  for (size_t i = 0; i < layers.size(); ++i) {
    const bool named = !layers[i].name().empty() && listed.insert(layers[i].id()).second;
    members.Add(named ? layers[i].name() : absl::StrCat(i), layers[i]);
  }
}

struct SequentialBody {
  void ListMembers(Members& members) { ListByPosition(layers, members); }

  TensorList operator()(std::span<const Tensor> inputs) const {
    TensorList values(inputs.begin(), inputs.end());
    for (const Module& layer : layers) values = layer.Call(values);
    return values;
  }

  std::vector<Module> layers;
};

}  // namespace

Module Sequential(std::vector<Module> layers) { return Module(internal::MakeBody(SequentialBody{std::move(layers)})); }

struct Symbol::Node {
  Module layer;
  std::vector<Symbol> inputs;  // None for an Input.
};

Symbol Input() { return {std::make_shared<const Symbol::Node>(), Symbol::kOnlyOutput}; }

Symbol Connect(const Module& layer, std::vector<Symbol> inputs) {
  if (inputs.empty()) Fail("a layer in a functional model needs an input");
  return {std::make_shared<const Symbol::Node>(layer, std::move(inputs)), Symbol::kOnlyOutput};
}

// The graph as a list of steps. Results are numbered with the model's inputs first, then the steps.
class FunctionalBody {
 public:
  FunctionalBody(const std::vector<Symbol>& inputs, const std::vector<Symbol>& outputs)
      : input_count_(static_cast<int>(inputs.size())) {
    Numbers numbers;
    for (const Symbol& input : inputs) {
      if (!input.node_->inputs.empty() || !numbers.Add(input.node_.get())) {
        Fail("each input of a functional model must come from its own call of Input()");
      }
    }
    outputs_ = Schedule(outputs, numbers);
  }

  void ListMembers(Members& members) { ListByPosition(layers_, members); }

  TensorList operator()(std::span<const Tensor> inputs) const {
    if (std::ssize(inputs) != input_count_) {
      Fail(absl::StrCat("the functional model has ", input_count_, " inputs, but was given ", inputs.size()));
    }
    PooledVector<TensorList> results;
    results.reserve(inputs.size() + steps_.size());
    for (const Tensor& input : inputs) results.push_back({input});
    for (const Step& step : steps_) results.push_back(layers_[step.layer].Call(Pick(step.inputs, results)));
    return Pick(outputs_, results);
  }

 private:
  struct Numbers {
    bool Add(const Symbol::Node* node) { return of_results.emplace(node, of_results.size()).second; }

    absl::flat_hash_map<const Symbol::Node*, size_t> of_results;
    absl::flat_hash_map<const void*, size_t> of_layers;
  };
  struct Source {
    size_t result;
    int output;
  };
  struct Step {
    size_t layer;
    std::vector<Source> inputs;
  };

  std::vector<Source> Schedule(const std::vector<Symbol>& symbols, Numbers& numbers) {
    std::vector<Source> sources;
    for (const Symbol& symbol : symbols) {
      const Symbol::Node& node = *symbol.node_;
      if (!numbers.of_results.contains(&node)) {
        if (node.inputs.empty()) Fail("the functional model's outputs need an Input() that is not among its inputs");
        std::vector<Source> inputs = Schedule(node.inputs, numbers);
        steps_.push_back({IndexOf(node.layer, numbers), std::move(inputs)});
        numbers.Add(&node);
      }
      sources.push_back({numbers.of_results.at(&node), symbol.output_});
    }
    return sources;
  }

  size_t IndexOf(const Module& layer, Numbers& numbers) {
    const auto [known, is_new] = numbers.of_layers.try_emplace(layer.id(), layers_.size());
    if (is_new) layers_.push_back(layer);
    return known->second;
  }

  static TensorList Pick(const std::vector<Source>& sources, const PooledVector<TensorList>& results) {
    TensorList tensors;
    for (const auto [result, output] : sources) {
      const TensorList& outputs = results[result];
      const bool only = output == Symbol::kOnlyOutput;
      if (only ? outputs.size() != 1 : output < 0 || output >= std::ssize(outputs)) {
        Fail(absl::StrCat("a layer of the functional model has ", outputs.size(), " outputs, ",
                          only ? "so pick one with symbol[i]" : absl::StrCat("and none is number ", output)));
      }
      tensors.push_back(outputs[only ? 0 : output]);
    }
    return tensors;
  }

  int input_count_;
  std::vector<Module> layers_;
  std::vector<Step> steps_;
  std::vector<Source> outputs_;
};

Module FunctionalModel(const std::vector<Symbol>& inputs, const std::vector<Symbol>& outputs, Location where) {
  const CallSite site(where);
  return Module(internal::MakeBody(FunctionalBody(inputs, outputs)));
}

}  // namespace nnc
