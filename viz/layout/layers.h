// The first step in laying out one group: its children go into rows, and each link becomes a chain of segments between
// neighbouring rows. A link that passes a row takes a place in it, a lane, and so never crosses a node.
//
//   const Layers layers(sketch);
//   const Drawing drawing = Draw(sketch, layers, SweptOrder(layers));

#ifndef VIZ_LAYOUT_LAYERS_H_
#define VIZ_LAYOUT_LAYERS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "viz/layout/geometry.h"
#include "viz/record/program.h"

namespace nnc::layout {

using record::kNone;

// What there is to lay out.
struct Sketch {
  static constexpr int kBorder = -1;

  struct Node {
    Point size;
    bool backward = false;  // It stands to the right of all that is forward.
    bool labelled = false;  // It needs room for a line of text under it.
    // Where the links of an expanded group cross its borders, ascending from its left edge.
    std::vector<float> top_ports;
    std::vector<float> bottom_ports;
  };
  struct End {
    int node = kBorder;
    int port = kNone;  // Anywhere along the edge, if none.
  };
  // From the bottom of a node, or the group's top border, to the top of a node, or the bottom border.
  struct Link {
    End tail;
    End head;
    int net = 0;            // Links of one net have one source, and run together until they must part.
    bool gradient = false;  // It flows from head to tail.
  };

  std::vector<Node> nodes;  // In the order in which they run.
  std::vector<Link> links;

  float header = 0;       // The height of the title.
  float title_width = 0;  // Links keep clear of it.
  // A long group continues in further columns so as to fit this better. Without it there is one column.
  std::optional<Point> room;
  // The Drawing's from before, so that a group keeps its columns while things inside it open and close.
  std::optional<std::vector<int>> breaks;
};

// The first and the last row are the group's borders. Nothing here depends on a size.
struct Layers {
  struct Vertex {
    int row = 0;
    int node = kNone;  // Otherwise a lane. The nodes come first, each under its own number.
    bool backward = false;
    bool is_turn = false;  // Stands for the bend of a link that leads back up.
  };
  struct Segment {
    int upper = 0;
    int lower = 0;
    int upper_port = kNone;
    int lower_port = kNone;
    int net = 0;
    bool gradient = false;
  };

  explicit Layers(const Sketch& sketch);

  int rows() const { return static_cast<int>(gaps.size()) + 1; }
  // Equal for layers that any one order suits equally.
  std::vector<int> Structure() const;

  std::vector<Vertex> vertices;
  std::vector<Segment> segments;
  std::vector<std::vector<int>> gaps;   // The segments under each row but the last.
  std::vector<std::vector<int>> paths;  // Each link's segments, from tail to head.
};

// Each row's vertices, from left to right.
using Order = std::vector<std::vector<int>>;

// Sorts each row by `keys`, one for each vertex, with all that is backward after all that is not.
Order OrderBy(const Layers& layers, const std::vector<double>& keys);
// The built-in order: each vertex moves to the mean of its neighbours, sweeping down and up a few times.
Order SweptOrder(const Layers& layers);
// Each vertex's place in its row.
std::vector<int> PlacesIn(const Layers& layers, const Order& order);
int64_t CountCrossings(const Layers& layers, const Order& order);

}  // namespace nnc::layout

#endif  // VIZ_LAYOUT_LAYERS_H_
