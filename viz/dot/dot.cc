#include "viz/dot/dot.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "nnc/compiler/compiler.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/backends.h"
#include "nnc/dynamic/tape_graph.h"
#include "viz/dot/program_dot.h"
#include "viz/record/describe.h"

namespace nnc {
namespace {

using ColorBy = DotOptions::ColorBy;

std::string Draw(const symbolic::Graph& graph, const runtime::Plan* plan, DotOptions options) {
  options.stage = plan == nullptr ? "written" : "compiled";
  return ToDot(record::Describe(graph, nullptr, plan), options);
}

// GraphBuilder ends a graph with a copy of each output, which is none of the model's doing.
symbolic::Graph WithoutFinalCopies(symbolic::Graph graph) {
  for (int& output : graph.outputs | std::views::reverse) {
    const symbolic::Node& copy = graph.nodes.back();
    if (copy.op->name != "copy" || copy.first_result != output) break;
    const symbolic::Operand& original = graph.OperandsOf(copy)[0];
    const symbolic::Value& value = graph.values[original.value];
    const bool is_taken = std::ranges::count(graph.outputs, original.value) > 0;
    if (value.kind != symbolic::Value::Kind::kResult || original.type.layout != value.layout || is_taken) break;
    output = original.value;
    graph.operands.pop_back();
    graph.values.pop_back();
    graph.nodes.pop_back();
  }
  return graph;
}

}  // namespace

std::string ToDot(const symbolic::Graph& graph, const DotOptions& options, Location where) {
  const CallSite site(where);
  if (options.stage == "written") return Draw(graph, nullptr, options);
  const runtime::Plan plan = compiler::CompileGraph(graph, BackendOf(graph.device), {.threads = ThreadCount()},
                                                    options.stage == "compiled" ? "" : options.stage);
  return Draw(graph, &plan, options);
}

std::string ToDot(const StaticGraph& graph, const DotOptions& options, Location where) {
  return ToDot(graph.graph(), options, where);
}

std::string ToDot(const symbolic::Graph& graph, const runtime::Plan& plan, const DotOptions& options, Location where) {
  const CallSite site(where);
  bool fits = plan.origins.size() == graph.nodes.size();
  for (const runtime::Buffer& buffer : plan.buffers) fits = fits && buffer.value < std::ssize(graph.values);
  if (!fits) Fail("dot: the plan was made from another graph");
  return Draw(graph, &plan, options);
}

std::string ToDot(const PlanCache& function, const DotOptions& options, Location where) {
  const CallSite site(where);
  return options.stage == "compiled" ? ToDot(function.graph(), function.plan(), options)
                                     : ToDot(function.graph(), options);
}

std::string ToDot(const Tensor& result, const DotOptions& options, Location where) {
  return ToDot(std::vector{result}, options, where);
}

std::string ToDot(const std::vector<Tensor>& results, const DotOptions& options, Location where) {
  const CallSite site(where);
  if (options.stage != "written") Fail("dot: eager operations are not compiled, so their only stage is \"written\"");
  const symbolic::Graph graph = TapeGraph(results);
  if (graph.outputs.empty()) Fail("dot: the tape holds nothing, because no result requires a gradient");
  return Draw(graph, nullptr, options);
}

std::string internal::ModelToDot(const Module& model, const std::vector<Tensor>& inputs, DotOptions options,
                                 Location where) {
  const CallSite site(where);
  if (options.color_by == ColorBy::kGradient && options.gradient_sizes.empty()) {
    options.gradient_sizes = GradientSizes(model);
  }
  GraphBuilder builder;
  const TensorList outputs = model.Call(inputs);
  return ToDot(WithoutFinalCopies(builder.Finish({outputs.begin(), outputs.end()}).graph()), options);
}

std::map<std::string, double> GradientSizes(const Module& model) {
  std::map<std::string, double> sizes;
  for (const Tensor& parameter : model.Parameters()) {
    if (!parameter.grad().defined() || parameter.count() == 0) continue;
    double squares = 0;
    for (const double element : parameter.grad().ToVector<double>()) squares += element * element;
    sizes[std::string(parameter.name())] = std::sqrt(squares / parameter.count());
  }
  return sizes;
}

}  // namespace nnc
