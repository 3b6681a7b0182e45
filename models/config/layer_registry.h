// The layers that a configuration can name, and how to add your own.
//
//   nnc::RegisterLayer("swish", {"beta"}, [](const nnc::Json& options) -> nnc::Module {
//     return [beta = options.Get("beta", 1.0)](const nnc::Tensor& x) { return x * nnc::Sigmoid(beta * x); };
//   });
//   nnc::Module layer = nnc::MakeLayer(nnc::Json::Parse(R"({"type": "swish", "beta": 2})", "example"));
//
// Any thread may call these.

#ifndef MODELS_CONFIG_LAYER_REGISTRY_H_
#define MODELS_CONFIG_LAYER_REGISTRY_H_

#include <functional>
#include <string>
#include <vector>

#include "models/io/json.h"
#include "models/layers/module.h"

namespace nnc {

// Makes a new layer on each call, from its object with the arguments filled in. An Error is blamed on that object.
using LayerFactory = std::function<Module(const Json& options)>;

// For the rest of the process. A configuration that gives the layer any option but `options` is refused. Fails if the
// type is taken, or if an option is one of the keys that every layer has.
void RegisterLayer(std::string type, std::vector<std::string> options, LayerFactory factory,
                   Location where = Location::current());

// Built-in and registered, in alphabetical order.
std::vector<std::string> LayerTypes();

// From anything that can stand in a list of layers: a type, an object, or another list.
Module MakeLayer(const Json& layer);

}  // namespace nnc

#endif  // MODELS_CONFIG_LAYER_REGISTRY_H_
