// Several states in one map, each under a prefix.

#ifndef MODELS_TRAIN_STATE_NAMES_H_
#define MODELS_TRAIN_STATE_NAMES_H_

#include <string>

#include "models/io/tensor_map.h"

namespace nnc::internal {

inline void AddUnder(const std::string& prefix, const TensorMap& part, TensorMap& whole) {
  for (const auto& [name, tensor] : part) whole.emplace(prefix + name, tensor);
}

inline TensorMap PartUnder(const std::string& prefix, const TensorMap& whole) {
  TensorMap part;
  for (auto entry = whole.lower_bound(prefix); entry != whole.end() && entry->first.starts_with(prefix); ++entry) {
    part.emplace(entry->first.substr(prefix.size()), entry->second);
  }
  return part;
}

inline TensorMap Copied(TensorMap state) {
  for (auto& [name, tensor] : state) tensor = tensor.Detach().Clone();
  return state;
}

}  // namespace nnc::internal

#endif  // MODELS_TRAIN_STATE_NAMES_H_
