// Tensors by name: what a file holds, and what models and optimisers give and take as their state.

#ifndef MODELS_IO_TENSOR_MAP_H_
#define MODELS_IO_TENSOR_MAP_H_

#include <map>
#include <string>

#include "nnc/dynamic/tensor.h"

namespace nnc {

using TensorMap = std::map<std::string, Tensor>;

}  // namespace nnc

#endif  // MODELS_IO_TENSOR_MAP_H_
