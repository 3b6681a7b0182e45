// What a configuration says of one of a model's inputs.

#ifndef MODELS_CONFIG_INPUT_H_
#define MODELS_CONFIG_INPUT_H_

#include <optional>
#include <string>

#include "nnc/core/dtype.h"
#include "nnc/core/layout.h"

namespace nnc {

struct ConfigInput {
  std::string name;
  std::optional<Dims> shape;  // Of one example, so without the batch.
  DType dtype = kFloat32;
};

}  // namespace nnc

#endif  // MODELS_CONFIG_INPUT_H_
