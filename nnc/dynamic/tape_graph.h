// The eager graph, in a form that tools can read.

#ifndef NNC_DYNAMIC_TAPE_GRAPH_H_
#define NNC_DYNAMIC_TAPE_GRAPH_H_

#include <vector>

#include "nnc/dynamic/tensor.h"
#include "nnc/symbolic/graph.h"

namespace nnc {

// The recorded operations that `results` depend on, in the order in which they ran. For showing, not for running: each
// use of a constant is an input of its own.
symbolic::Graph TapeGraph(const std::vector<Tensor>& results);

}  // namespace nnc

#endif  // NNC_DYNAMIC_TAPE_GRAPH_H_
