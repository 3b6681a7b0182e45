// Modules made of others: a sequence, or any graph of them.
//
//   auto model = nnc::Sequential(nnc::Linear(128), nnc::Relu, nnc::Linear(10));
//
//   nnc::Symbol left = nnc::Input(), right = nnc::Input();
//   nnc::Module tower = nnc::Linear(32).Named("tower");  // Used twice, so shared.
//   nnc::Symbol distance = nnc::Connect(nnc::MseLoss(), {tower(left), tower(right)});
//   auto siamese = nnc::FunctionalModel({left, right}, {distance});
//
// Layers are named by their position, from 0, unless they were given a name with Named.

#ifndef MODELS_LAYERS_CONTAINERS_H_
#define MODELS_LAYERS_CONTAINERS_H_

#include <concepts>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "models/layers/module.h"

namespace nnc {

// Gives all the outputs of each layer to the next.
Module Sequential(std::vector<Module> layers);
template <std::convertible_to<Module>... Layers>
Module Sequential(Layers... layers) {
  return Sequential(std::vector<Module>{Module(std::move(layers))...});
}

// Stands for a tensor while a functional model is put together.
class Symbol {
 public:
  // One of the outputs of a layer that has several.
  Symbol operator[](int output) const { return {node_, output}; }

 private:
  friend class FunctionalBody;
  friend Symbol Input();
  friend Symbol Connect(const Module& layer, std::vector<Symbol> inputs);
  struct Node;
  static constexpr int kOnlyOutput = std::numeric_limits<int>::min();

  Symbol(std::shared_ptr<const Node> node, int output) : node_(std::move(node)), output_(output) {}

  std::shared_ptr<const Node> node_;
  int output_;
};

Symbol Input();
// What `layer(inputs...)` does, for an op or a lambda too.
Symbol Connect(const Module& layer, std::vector<Symbol> inputs);

// Runs the layers that lead from `inputs` to `outputs`.
Module FunctionalModel(const std::vector<Symbol>& inputs, const std::vector<Symbol>& outputs,
                       Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_LAYERS_CONTAINERS_H_
