// Graphs as text in Graphviz's dot language. Making it needs neither Graphviz nor a display, and the same graph always
// gives the same bytes.
//
//   std::cout << nnc::ToDot(model, {x});                        // A model, as written.
//   std::cout << nnc::ToDot(step, {.stage = "compiled"});       // What a compiled function last ran.
//   std::cout << nnc::ToDot(loss, {.focus = "encoder/block3"});  // The eager operations behind a tensor.
//
// Then `dot -Tsvg` draws it. Options that do not fit the graph are an Error.

#ifndef VIZ_DOT_DOT_H_
#define VIZ_DOT_DOT_H_

#include <concepts>
#include <map>
#include <string>
#include <vector>

#include "models/layers/module.h"
#include "nnc/dynamic/compile.h"
#include "nnc/dynamic/static_graph.h"
#include "nnc/dynamic/tensor.h"
#include "viz/dot/options.h"

namespace nnc {

// For a stage other than "written", these compile the graph as this thread would.
std::string ToDot(const symbolic::Graph& graph, const DotOptions& options = {}, Location where = Location::current());
std::string ToDot(const StaticGraph& graph, const DotOptions& options = {}, Location where = Location::current());

// A plan that was made from `graph`, whatever options.stage says.
std::string ToDot(const symbolic::Graph& graph, const runtime::Plan& plan, const DotOptions& options = {},
                  Location where = Location::current());

// The last call of a compiled function.
std::string ToDot(const PlanCache& function, const DotOptions& options = {}, Location where = Location::current());

// What the tape holds of these tensors' history. Backward releases that, so ask first. Only as written.
std::string ToDot(const Tensor& result, const DotOptions& options = {}, Location where = Location::current());
std::string ToDot(const std::vector<Tensor>& results, const DotOptions& options = {},
                  Location where = Location::current());

namespace internal {
std::string ModelToDot(const Module& model, const std::vector<Tensor>& inputs, DotOptions options, Location where);
}  // namespace internal

// A call of the model, in its present mode, on tensors like `inputs`. Nothing runs and no statistics change, but
// parameters that do not exist yet are made. options.gradient_sizes defaults to GradientSizes(model).
template <std::same_as<Module> Model>  // Any function converts to a Module, a compiled one too.
std::string ToDot(const Model& model, const std::vector<Tensor>& inputs, const DotOptions& options = {},
                  Location where = Location::current()) {
  return internal::ModelToDot(model, inputs, options, where);
}

// For DotOptions::gradient_sizes: the root mean square of each grad() that exists.
std::map<std::string, double> GradientSizes(const Module& model);

}  // namespace nnc

#endif  // VIZ_DOT_DOT_H_
