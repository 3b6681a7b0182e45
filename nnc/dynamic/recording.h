// Records a function into a graph for code that stores graphs or runs plans itself. Others want Compile or StaticGraph.

#ifndef NNC_DYNAMIC_RECORDING_H_
#define NNC_DYNAMIC_RECORDING_H_

#include <functional>
#include <span>
#include <vector>

#include "nnc/dynamic/tensor.h"
#include "nnc/symbolic/graph.h"

namespace nnc {

struct Recording {
  // Its first values are the function's inputs, its outputs are contiguous, and its numbers are constants.
  symbolic::Graph graph;
  // For each of the graph's further inputs, in order, the whole variable that the function used.
  std::vector<Tensor> captured;
};

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

// The inputs' layouts are dense. Nothing is computed or written, and nothing goes on the tape.
Recording Record(std::span<const command::TensorType> inputs, Device device, const TensorFunction& function);

}  // namespace nnc

#endif  // NNC_DYNAMIC_RECORDING_H_
