// A graph that is built once by hand and then runs with no tracing, as a control loop wants.
//
//   GraphBuilder builder;
//   Tensor x = builder.Input("x", {10}).RequireGrad();
//   Tensor y = Tanh(x);
//   StaticGraph graph = builder.Finish({y, Grad(y, x)});
//   std::vector<Tensor> results = graph.Run({x_values});
//
// Other tensors that the operations touched, such as parameters, stay bound: each run reads their present values and
// repeats the writes to them. C++ numbers are fixed when the graph is built.

#ifndef NNC_DYNAMIC_STATIC_GRAPH_H_
#define NNC_DYNAMIC_STATIC_GRAPH_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "nnc/dynamic/compile.h"
#include "nnc/dynamic/tensor.h"

namespace nnc {

// One thread uses it at a time.
class StaticGraph {
 public:
  StaticGraph(StaticGraph&&) noexcept;
  StaticGraph& operator=(StaticGraph&&) noexcept;
  ~StaticGraph();

  const symbolic::Graph& graph() const;
  // Compiles on first use, as Run does.
  const runtime::Plan& plan();

  // Inputs come in the order in which they were declared. The results are constants.
  std::vector<Tensor> Run(const std::vector<Tensor>& inputs, Location where = Location::current());
  // Writes into the caller's tensors, which are contiguous and apart from all others, and allocates nothing.
  void Run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Location where = Location::current());

 private:
  friend class GraphBuilder;
  struct Impl;
  explicit StaticGraph(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

// From its construction until Finish, this thread's operations are recorded instead of computed.
class GraphBuilder {
 public:
  explicit GraphBuilder(Location where = Location::current());
  GraphBuilder(const GraphBuilder&) = delete;
  GraphBuilder& operator=(const GraphBuilder&) = delete;
  ~GraphBuilder();

  Tensor Input(std::string name, const Dims& shape, TensorOptions options = {}, Location where = Location::current());

  // Afterwards the tensors that were made in between have no value, and nothing has been written.
  StaticGraph Finish(const std::vector<Tensor>& outputs, Location where = Location::current());

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace nnc

#endif  // NNC_DYNAMIC_STATIC_GRAPH_H_
