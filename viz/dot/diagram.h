// The picture between a graph and its dot text: boxes, arrows and nested groups. Graphs and plans both become one, so
// that narrowing and printing are written once.

#ifndef VIZ_DOT_DIAGRAM_H_
#define VIZ_DOT_DIAGRAM_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "viz/dot/options.h"
#include "viz/record/labels.h"
#include "viz/record/program.h"

namespace nnc::dot {

using record::Family;
using record::kNone;

struct Box {
  enum class Kind : uint8_t { kInput, kParameter, kConstant, kOutput, kBuffer, kFoldedScope, kOp };

  bool is_source() const { return kind <= Kind::kConstant; }

  Kind kind = Kind::kOp;
  Family family = Family::kElementwise;
  std::string id;     // "n12" for a node, "v3" for a value, "b7" for a buffer. A plan may repeat a node.
  std::string scope;  // The path of the op's own scope.
  std::string title;
  std::vector<std::string> notes;
  std::string tooltip;
  // The ids and names of the inputs that take on its results.
  std::vector<std::pair<std::string, std::string>> updates;
  // Equal for boxes that do the same in different scopes.
  std::string signature;
  int group = kNone;
  int step = kNone;  // Of the plan.
  // In the unit of DotOptions::color_by. The boxes of a step share its time.
  double measure = 0;
  bool backward = false;
  bool after_backward = false;  // Backward itself, or computed from something that is.
  bool focused = false;
};

struct Arrow {
  int from = kNone;
  int to = kNone;
  std::string label;
};

struct Group {
  enum class Kind : uint8_t { kBackward, kScope, kKernel, kTileLoop };

  Kind kind = Kind::kScope;
  int parent = kNone;  // Always an earlier group.
  int level = 0;       // How many scopes deep it lies, itself included.
  std::string label;
  std::string tooltip;
};

// As built, ops stand in an order in which they can run.
struct Diagram {
  std::vector<Box> boxes;
  std::vector<Arrow> arrows;
  std::vector<Group> groups;
};

Diagram GraphDiagram(const record::Graph& graph, const DotOptions& options);
Diagram PlanDiagram(const record::Graph& graph, const std::vector<record::Kernel>& kernels,
                    const std::vector<record::Buffer>& buffers, const DotOptions& options);

// Applies `backward`, `detail`, `focus`, `fold_repeats` and `depth`, in that order.
void Narrow(Diagram& diagram, const DotOptions& options);

std::string Print(const Diagram& diagram, const DotOptions& options);

// "12.5 KiB", "340 µs" or "0.0123".
std::string FormatMeasure(double measure, DotOptions::ColorBy unit);

}  // namespace nnc::dot

#endif  // VIZ_DOT_DIAGRAM_H_
