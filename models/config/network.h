// From the entries of a configuration to modules: blocks, repeats, shared layers, ties and initialisers.

#ifndef MODELS_CONFIG_NETWORK_H_
#define MODELS_CONFIG_NETWORK_H_

#include "models/config/reader.h"
#include "models/layers/module.h"

namespace nnc::configuration {

// Both are as the file has them, with no arguments filled in.
Module MakeNetwork(const Json& model, const Json& blocks, Arguments& arguments);

}  // namespace nnc::configuration

#endif  // MODELS_CONFIG_NETWORK_H_
