// For the golden files: a graph and a plan that are put together by hand, so that they outlast changes to the ops and
// the compiler.

#ifndef VIZ_DOT_EXAMPLE_GRAPHS_H_
#define VIZ_DOT_EXAMPLE_GRAPHS_H_

#include "nnc/runtime/plan.h"
#include "nnc/symbolic/graph.h"

namespace nnc::dot {

// y = relu(matmul(x, weight) * 0.5) in the scope "layer", and a gradient that updates the weight.
symbolic::Graph ExampleGraph();

// A tile loop over the product and a fused kernel, then a kernel that recomputes the scaling for the gradient.
runtime::Plan ExamplePlan(const symbolic::Graph& graph);

}  // namespace nnc::dot

#endif  // VIZ_DOT_EXAMPLE_GRAPHS_H_
