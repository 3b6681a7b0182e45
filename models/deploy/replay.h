// Runs a portable graph as ordinary tensor operations, which can be computed at once or recorded. Private to this
// package.

#ifndef MODELS_DEPLOY_REPLAY_H_
#define MODELS_DEPLOY_REPLAY_H_

#include <span>
#include <stop_token>
#include <string_view>
#include <vector>

#include "models/deploy/portable_graph.h"
#include "models/io/tensor_map.h"

namespace nnc::deploy {

// A graph with its tensors. Any number of threads may replay one.
struct BoundGraph {
  // Fails unless `named` has each of the graph's tensors, with its dtype and shape. They are shared where they lie in
  // memory as the graph wants.
  BoundGraph(PortableGraph graph, const TensorMap& named);

  // Trusts nothing in the graph: a view outside its value, or an op that is misapplied, is an Error.
  std::vector<Tensor> Replay(std::span<const Tensor> inputs, int64_t batch, const std::stop_token& stop = {}) const;

  // Does now what need not be done in each run. It computes the nodes that depend on neither the inputs nor the batch
  // size, folds batch norms into the weights before them, and lays weights out as the libraries want. The graph that
  // results does not depend on the tensors' values.
  void Fold();

  PortableGraph graph;
  std::vector<Tensor> tensors;  // After Fold, those that are no longer used are undefined.
};

inline void CheckNotStopped(const std::stop_token& stop) {
  if (stop.stop_requested()) Fail("the call was cancelled");
}

// Where the variable starts, which tells it from all others for as long as it lives.
inline const void* VariableAddress(const Tensor& view) {
  return static_cast<const std::byte*>(view.data<void>()) - view.layout().offset * SizeOf(view.dtype());
}

// The tensor, or a copy that lies in memory as `layout` says. Fails if its dtype or shape is another.
Tensor Conform(const Tensor& tensor, DType dtype, const Layout& layout, std::string_view what);

// What Record takes.
std::vector<command::TensorType> TypesAt(const std::vector<ValueType>& types, int64_t batch);

}  // namespace nnc::deploy

#endif  // MODELS_DEPLOY_REPLAY_H_
