// The layers and initialisers that a configuration can name.

#ifndef MODELS_CONFIG_LAYER_TABLE_H_
#define MODELS_CONFIG_LAYER_TABLE_H_

#include <array>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "models/config/layer_registry.h"

namespace nnc::configuration {

// What an entry in a list of layers may have, beside its own options.
inline constexpr std::array<std::string_view, 11> kCommonKeys = {"type",   "layers", "reuse", "name", "from",  "if",
                                                                 "unless", "repeat", "tie",   "init", "frozen"};

struct LayerType {
  std::vector<std::string> options;
  LayerFactory make;
};
// Null if there is none.
const LayerType* FindLayerType(std::string_view type);

std::function<void(const Tensor&)> ReadInitializer(const Json& value);

}  // namespace nnc::configuration

#endif  // MODELS_CONFIG_LAYER_TABLE_H_
