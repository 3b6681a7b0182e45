// Who writes and reads each buffer of a plan, and the small edits that several passes make.

#ifndef NNC_COMPILER_DATAFLOW_H_
#define NNC_COMPILER_DATAFLOW_H_

#include <string_view>
#include <vector>

#include "nnc/runtime/plan.h"

namespace nnc::compiler {

// Bounds on a fused kernel, which keep compilation linear and a kernel's values mostly in registers.
inline constexpr int kMaxFusedInstructions = 256;
inline constexpr int kMaxFusedBuffers = 32;
inline constexpr std::string_view kTooLarge =
    "together they have over 256 instructions or 32 buffers, a kernel's limit";

// By buffer; -1 where there is none.
struct Dataflow {
  explicit Dataflow(const runtime::Plan& plan);

  std::vector<int> writer;
  std::vector<std::vector<int>> readers;
  std::vector<int> replaced_by;
};

// The first step that starts a channel's last bucket, or -1. Once it has run, another rank may go on to commit.
int PointOfNoReturn(const runtime::Plan& plan);

// The steps that must run before each step. There is one entry more than steps: a barrier, which follows every step
// that can fail and precedes every commit. The checks that are before the point of no return stay there.
std::vector<std::vector<int>> Predecessors(const runtime::Plan& plan, const Dataflow& flow);

int AddBuffer(runtime::Plan& plan, DType dtype, const Dims& shape);

// Keeps the listed steps, in that order.
void ReorderSteps(runtime::Plan& plan, const std::vector<int>& order);

// Adds the origins of `from` to `into`, with a receipt.
void Absorb(runtime::Plan& plan, runtime::Step& into, const runtime::Step& from, runtime::Receipt::Fate fate);

// A step for a kernel that does part of the work of `whole`, with only the origins that it does work of. Nodes that
// have no work of their own left, such as copies and constants, go with the main part.
runtime::Step PartOf(const runtime::Step& whole, kernel::Kernel part, bool is_main);

// A receipt for each node of the step.
void Note(runtime::Plan& plan, const runtime::Step& step, runtime::Receipt::Fate fate, int other = -1);

inline kernel::Kernel* KernelOf(runtime::Step& step) { return std::get_if<kernel::Kernel>(&step.work); }

// Whether a kernel made of both would pass those bounds.
bool TooLargeTogether(const runtime::Step& a, const runtime::Step& b);

}  // namespace nnc::compiler

#endif  // NNC_COMPILER_DATAFLOW_H_
