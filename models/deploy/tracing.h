// Finds a function's graphs for every batch size by tracing it at several. Private to this package.

#ifndef MODELS_DEPLOY_TRACING_H_
#define MODELS_DEPLOY_TRACING_H_

#include <string_view>
#include <vector>

#include "models/deploy/portable_graph.h"
#include "models/io/tensor_map.h"
#include "nnc/dynamic/recording.h"

namespace nnc::deploy {

// Of the names of tensors that are not the model's own.
inline constexpr std::string_view kConstantPrefix = "nnc.constant.";

struct Traced {
  Graphs graphs;
  TensorMap constants;  // What the graphs use besides the state.
};

// `function` must have made its state already. Fails with the line of whatever cannot be exported.
Traced TraceEveryBatch(const TensorFunction& function, const std::vector<ValueType>& inputs, const TensorMap& state,
                       Device device);

}  // namespace nnc::deploy

#endif  // MODELS_DEPLOY_TRACING_H_
