// The picture of a hierarchy with some of its groups open: a box for each node in sight, and a line for each edge.
//
//   const Scene scene = Compose(tree, {.is_open = ..., .measure = ...}, orderer);
//   for (const Scene::Wire& wire : scene.wires) DrawLine(wire.line);
//
// Each open group is laid out by itself, the innermost first. An edge that leaves a group passes a port on its border,
// to which the layout inside and the layout outside both lead it. Values flow down the page and gradients up.

#ifndef VIZ_LAYOUT_SCENE_H_
#define VIZ_LAYOUT_SCENE_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "viz/layout/geometry.h"
#include "viz/layout/hierarchy.h"
#include "viz/layout/orderer.h"

namespace nnc::layout {

// The height of an open group's title.
inline constexpr float kHeader = 28;

// Where each open group's columns end, by its Hierarchy::Key.
using Breaks = std::map<std::string, std::vector<int>>;

struct Scene {
  // Card 0 is the root, and the others follow depth first.
  struct Card {
    int node = 0;
    int parent = kNone;
    int depth = 0;
    bool open = false;
    Box box;
  };
  // All that flows one way between two cards that are not open.
  struct Wire {
    int from = 0;
    int to = 0;
    bool gradient = false;
    bool saved = true;        // Only the backward pass reads it.
    std::vector<int> values;  // Ascending.
    // Empty for the longest of a group's edges if it has too many to read.
    std::vector<Point> line;
    Box bounds;
  };

  Point size() const { return cards[0].box.size(); }

  std::vector<Card> cards;
  std::vector<Wire> wires;
  std::vector<int> card_of;  // By node: its own, or that of the closed group around it.
  int unrouted = 0;
  Breaks breaks;
};

struct SceneOptions {
  std::function<bool(int node)> is_open;
  // The size of a card; of an open group, the width of its title.
  std::function<Point(int node, bool open)> measure;
  // That the whole should fit.
  std::optional<Point> room;
  // An earlier scene's, for those groups that are to keep their columns.
  Breaks breaks;
};

Scene Compose(const Hierarchy& tree, const SceneOptions& options, Orderer& orderer);

}  // namespace nnc::layout

#endif  // VIZ_LAYOUT_SCENE_H_
