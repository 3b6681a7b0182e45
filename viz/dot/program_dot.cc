#include "viz/dot/program_dot.h"

#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nnc/core/spelling.h"
#include "viz/dot/diagram.h"

namespace nnc {
namespace {

using ColorBy = DotOptions::ColorBy;
using Stage = record::Explanation::Stage;

const Stage& FindStage(const record::Explanation* explanation, const std::string& pass) {
  std::vector<std::string_view> names = {"written", "compiled"};
  if (explanation == nullptr) {
    Fail(absl::StrCat("dot: this program's passes were not recorded, so there is no stage ", Quoted(pass),
                      Suggestion(pass, names)));
  }
  for (const Stage& stage : explanation->stages) {
    if (stage.pass == pass) return stage;
    names.push_back(stage.pass);
  }
  Fail(absl::StrCat("dot: there is no stage ", Quoted(pass), Suggestion(pass, names)));
}

dot::Diagram DiagramOf(const record::Program& program, const DotOptions& options,
                       const record::Explanation* explanation) {
  const bool is_timed = options.color_by == ColorBy::kTime;
  if (options.stage == "written") {
    if (is_timed) Fail("dot: only a plan's steps have times; colouring by time needs the stage \"compiled\"");
    return dot::GraphDiagram(program.graph, options);
  }
  if (!program.plan) Fail("dot: this step is not one compiled call, so its only stage is \"written\"");
  const Stage* stage = options.stage == "compiled" ? nullptr : &FindStage(explanation, options.stage);
  const std::vector<record::Kernel>& kernels = stage == nullptr ? program.plan->kernels : stage->kernels;
  if (is_timed && options.step_seconds.size() != kernels.size()) {
    Fail(absl::StrCat("dot: the plan has ", kernels.size(), " steps, but step_seconds has ",
                      options.step_seconds.size(), " times"));
  }
  return dot::PlanDiagram(program.graph, kernels, stage == nullptr ? program.plan->buffers : stage->buffers, options);
}

}  // namespace

std::string ToDot(const record::Program& program, const DotOptions& options, const record::Explanation* explanation) {
  if (options.depth < 0 || options.radius < 0) Fail("dot: depth and radius cannot be negative");
  if (options.color_by == ColorBy::kGradient && options.gradient_sizes.empty()) {
    Fail("dot: colouring by gradient needs gradient_sizes, or a model whose parameters have gradients");
  }
  dot::Diagram diagram = DiagramOf(program, options, explanation);
  dot::Narrow(diagram, options);
  return dot::Print(diagram, options);
}

}  // namespace nnc
