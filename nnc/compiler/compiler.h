// Turns a graph into a plan. The plan's arguments are the graph's inputs in the order of their ids, then its outputs;
// its numbers are the graph's varying numbers in the order of their ids.

#ifndef NNC_COMPILER_COMPILER_H_
#define NNC_COMPILER_COMPILER_H_

#include <string_view>
#include <vector>

#include "nnc/runtime/backend.h"
#include "nnc/runtime/plan.h"
#include "nnc/symbolic/graph.h"

namespace nnc::compiler {

// With `last_pass`, one of PassNames(), it stops there, and gives a plan to look at but not to run.
runtime::Plan CompileGraph(const symbolic::Graph& graph, const runtime::Backend& backend,
                           const runtime::PlanOptions& options, std::string_view last_pass = {});

// In the order in which they run.
std::vector<std::string_view> PassNames();

}  // namespace nnc::compiler

#endif  // NNC_COMPILER_COMPILER_H_
