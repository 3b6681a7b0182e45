#include "nnc/compiler/compiler.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nnc/compiler/passes.h"
#include "nnc/compiler/refusals.h"

namespace nnc::compiler {
namespace {

struct Job {
  const symbolic::Graph& graph;
  const runtime::Backend& backend;
  const runtime::PlanOptions& options;
  Refusals* refusals = nullptr;
  runtime::Plan plan;
};

struct Pass {
  std::string_view name;
  bool optimizes;
  void (*run)(Job&);
};

void Inline(Job& job) {
  InlineMaps(job.plan, job.refusals);
  // Once sibling reductions are one reader, more of what feeds them is worth recomputing there; and what a reader has
  // taken in can make a stored value cheaper to recompute than to load.
  MergeSiblingReductions(job.plan);
  InlineMaps(job.plan, job.refusals);
  InlineMaps(job.plan, job.refusals);
}

constexpr auto kPasses = std::to_array<Pass>({
    {"lower", false, [](Job& job) { job.plan = Lower(job.graph, job.backend); }},
    {"layout", false, [](Job& job) { FitLibraryLayouts(job.plan); }},
    {"transpose", true, [](Job& job) { SeparateTransposes(job.plan); }},
    {"simplify", true, [](Job& job) { Simplify(job.plan); }},
    {"inline", true, Inline},
    {"split", true, [](Job& job) { SplitReductions(job.plan, job.backend, job.options); }},
    {"fuse", true, [](Job& job) { MergeKernels(job.plan, job.refusals); }},
    {"schedule", true, [](Job& job) { Schedule(job.plan); }},
    {"tile", true, [](Job& job) { FormTileLoops(job.plan, job.backend, job.options); }},
    {"memory", false, [](Job& job) { PlanMemory(job.plan, /*in_place=*/job.backend.WantsFusion()); }},
});

void Run(const Pass& pass, Job& job) {
  if (pass.optimizes && !job.backend.WantsFusion()) return;
  const size_t earlier_receipts = job.plan.receipts.size();
  pass.run(job);
  NoteDeadNodes(job.plan, pass.name == "lower" ? "it has no elements to compute" : "nothing needs its results");
  for (size_t i = earlier_receipts; i < job.plan.receipts.size(); ++i) job.plan.receipts[i].pass = pass.name;
}

}  // namespace

runtime::Plan CompileGraph(const symbolic::Graph& graph, const runtime::Backend& backend,
                           const runtime::PlanOptions& options, std::string_view last_pass) {
  if (!last_pass.empty() && std::ranges::find(kPasses, last_pass, &Pass::name) == kPasses.end()) {
    Fail(absl::StrCat("there is no pass '", last_pass, "'; the passes are ", absl::StrJoin(PassNames(), ", ")));
  }
  Job job{graph, backend, options};
  for (const Pass& pass : kPasses) {
    Run(pass, job);
    if (pass.name == last_pass) break;
  }
  return std::move(job.plan);
}

std::vector<Refusal> Explain(const symbolic::Graph& graph, const runtime::Backend& backend,
                             const runtime::PlanOptions& options,
                             const std::function<void(std::string_view pass, const runtime::Plan&)>& after_pass) {
  Refusals noted;
  Job job{graph, backend, options, &noted};
  std::vector<Refusal> refusals;
  for (const Pass& pass : kPasses) {
    Run(pass, job);
    if (pass.name == "fuse") refusals = noted.Of(graph, job.plan);
    after_pass(pass.name, job.plan);
  }
  return refusals;
}

std::vector<std::string_view> PassNames() {
  std::vector<std::string_view> names;
  for (const Pass& pass : kPasses) names.push_back(pass.name);
  return names;
}

}  // namespace nnc::compiler
