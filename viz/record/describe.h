// Turns what the compiler works on into records. Values, ops, buffers and kernels keep the ids that they have as the
// graph's values and nodes and the plan's buffers and steps.
//
//   record::Program program = record::Describe(*step.graph, step.notes, step.plan.get());
//   program.id = 3;

#ifndef VIZ_RECORD_DESCRIBE_H_
#define VIZ_RECORD_DESCRIBE_H_

#include "nnc/runtime/backend.h"
#include "nnc/runtime/plan.h"
#include "nnc/symbolic/graph.h"
#include "viz/record/records.h"

namespace nnc {
struct StepNotes;
}  // namespace nnc

namespace nnc::record {

// `notes` and `plan` may be null. Each op of a program with a plan has a fate: it is among the `ops` of some kernel, or
// else it has a receipt of Fate::kDead or Fate::kSameAs.
Program Describe(const symbolic::Graph& graph, const StepNotes* notes, const runtime::Plan* plan);

// Compiles `graph` once more, without generating code, to see each pass. `plan` is what `backend` and `options` gave
// the first time. Any thread may call it. The caller sets Explanation::program.
//
// There is one refusal for each op whose result a kernel stores (Receipt::op) and each op of another kernel that reads
// it (Receipt::other).
Explanation Explain(const symbolic::Graph& graph, const runtime::Plan& plan, const runtime::Backend& backend,
                    const runtime::PlanOptions& options);

}  // namespace nnc::record

#endif  // VIZ_RECORD_DESCRIBE_H_
