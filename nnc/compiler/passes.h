// The compiler's passes, one file each. Each leaves the steps in an order in which they can run.

#ifndef NNC_COMPILER_PASSES_H_
#define NNC_COMPILER_PASSES_H_

#include <string_view>

#include "nnc/runtime/backend.h"
#include "nnc/runtime/plan.h"
#include "nnc/symbolic/graph.h"

namespace nnc::compiler {

class Refusals;

// Gives each node its simple kernels and library calls, then commits the graph's updates.
runtime::Plan Lower(const symbolic::Graph& graph, const runtime::Backend& backend);

// Copies the arrays of library calls into the layouts that LibraryCall promises, channels-last for convolutions.
void FitLibraryLayouts(runtime::Plan& plan);

// Gives each load that runs across its kernel's vectors a copy of its own, which transposes whole blocks. Inlining
// takes back those that do not pay.
void SeparateTransposes(runtime::Plan& plan);

// Drops steps that repeat an earlier one or feed nothing. Constants are folded by kernel::Builder, whenever a kernel is
// made, and spread by inlining.
void Simplify(runtime::Plan& plan);

// Drops the stores that nothing reads, and the steps that are left with none.
void RemoveDeadCode(runtime::Plan& plan);

// Gives a receipt to each node that has dropped out of the plan without one.
void NoteDeadNodes(runtime::Plan& plan, std::string_view reason);

// Recomputes element-wise kernels inside their readers, where that is cheaper than going through memory.
// `refusals` may be null, here and below.
void InlineMaps(runtime::Plan& plan, Refusals* refusals);

// Cuts long reductions into chunks that run in parallel, and a small kernel that combines them.
void SplitReductions(runtime::Plan& plan, const runtime::Backend& backend, const runtime::PlanOptions& options);

// Joins kernels that walk the same data in the same way: a writer with its reader, or two readers.
void MergeKernels(runtime::Plan& plan, Refusals* refusals);
// Only reductions that read the same data.
void MergeSiblingReductions(runtime::Plan& plan);

// Moves up the steps that free memory, so that a value is used while it is still in cache, and those that start a
// collective, so that it runs beside the rest.
void Schedule(runtime::Plan& plan);

// Groups each contraction with the steps around it into a loop over slices of images or rows, so that one step's
// results are still in cache for the next, and those that nothing else needs never reach the arena.
void FormTileLoops(runtime::Plan& plan, const runtime::Backend& backend, const runtime::PlanOptions& options);

// Places the temporary buffers in one arena. With `in_place`, a kernel's output may take over an input that dies there.
void PlanMemory(runtime::Plan& plan, bool in_place);

}  // namespace nnc::compiler

#endif  // NNC_COMPILER_PASSES_H_
