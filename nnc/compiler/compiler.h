// Turns a graph into a plan. The plan's arguments are the graph's inputs in the order of their ids, then its outputs;
// its numbers are the graph's varying numbers in the order of their ids.

#ifndef NNC_COMPILER_COMPILER_H_
#define NNC_COMPILER_COMPILER_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "nnc/runtime/backend.h"
#include "nnc/runtime/plan.h"
#include "nnc/symbolic/graph.h"

namespace nnc::compiler {

// After each pass, every node is among the origins of some step, or has a receipt of Fate::kDead or Fate::kSameAs.
//
// With `last_pass`, one of PassNames(), it stops there, and gives a plan to look at but not to run.
runtime::Plan CompileGraph(const symbolic::Graph& graph, const runtime::Backend& backend,
                           const runtime::PlanOptions& options, std::string_view last_pass = {});

// In the order in which they run.
std::vector<std::string_view> PassNames();

// A kernel stores a result of node `producer`, and node `reader` loads it in another.
struct Refusal {
  int producer = -1;
  int reader = -1;
  std::string reason;
};

// Compiles as CompileGraph does, and shows `after_pass` the plan as each pass leaves it. Returns why the passes kept
// each pair of nodes apart. A tile loop may still hold both of their kernels.
std::vector<Refusal> Explain(const symbolic::Graph& graph, const runtime::Backend& backend,
                             const runtime::PlanOptions& options,
                             const std::function<void(std::string_view pass, const runtime::Plan&)>& after_pass);

// Whether the instruction is work of the node that it was lowered from. Fusion shares the others among nodes.
inline bool IsWork(const kernel::Instruction& code) {
  if (code.op == kernel::Op::kLoad) return !IsPlainAccess(code);
  return !IsConstant(code.op) && code.op != kernel::Op::kIndex;
}

}  // namespace nnc::compiler

#endif  // NNC_COMPILER_COMPILER_H_
