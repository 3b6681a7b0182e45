// Programs for the tests of the layout and of the panels that draw it, and a Graphviz that misbehaves.

#ifndef VIZ_LAYOUT_EXAMPLES_H_
#define VIZ_LAYOUT_EXAMPLES_H_

#include <filesystem>
#include <string>

#include "viz/record/program.h"

namespace nnc::layout {

// A training step: `embed`, then block0, block1, ... with a `norm`, an `attention` and an `mlp` each, then `head` and
// the loss. With gradients and an optimiser.
record::Program Transformer(int blocks);

// Ops in scopes that are left and entered again, which read near and far. With gradients and an optimiser.
record::Program RandomProgram(int ops, unsigned seed);

// An executable shell script with this body, in the test's folder.
std::filesystem::path Script(const std::string& name, const std::string& body);

}  // namespace nnc::layout

#endif  // VIZ_LAYOUT_EXAMPLES_H_
