#include "viz/layout/layers.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numeric>
#include <ranges>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace nnc::layout {
namespace {

constexpr int kBorder = Sketch::kBorder;
// More siblings than this, such as an optimiser's updates, stand in a grid.
constexpr int kLeastRowCapacity = 6;
constexpr int kSweeps = 8;

struct Neighbours {
  std::vector<int> above;
  std::vector<int> below;
  bool enters = false;  // From the top border.
  bool linked = false;
};

std::vector<Neighbours> NeighboursOf(const Sketch& sketch) {
  std::vector<Neighbours> nodes(sketch.nodes.size());
  for (const Sketch::Link& link : sketch.links) {
    const int tail = link.tail.node;
    const int head = link.head.node;
    if (tail != kBorder) nodes[tail].linked = true;
    if (head != kBorder) nodes[head].linked = true;
    if (tail == kBorder) {
      nodes[head].enters = true;
    } else if (head != kBorder) {
      nodes[tail].below.push_back(head);
      nodes[head].above.push_back(tail);
    }
  }
  return nodes;
}

// Tails before heads. A scope that is entered twice makes a cycle, which opens at the node that runs first.
std::vector<int> SortTopologically(const std::vector<Neighbours>& nodes) {
  std::vector<int> waiting;
  for (const Neighbours& node : nodes) waiting.push_back(node.above.size());
  std::vector<int> sorted;
  while (sorted.size() < nodes.size()) {
    auto next = std::ranges::find(waiting, 0);
    if (next == waiting.end()) next = std::ranges::find_if(waiting, [](int count) { return count > 0; });
    *next = -1;
    for (const int head : nodes[sorted.emplace_back(next - waiting.begin())].below) --waiting[head];
  }
  return sorted;
}

std::vector<int> AssignRows(const Sketch& sketch) {
  const std::vector<Neighbours> nodes = NeighboursOf(sketch);
  const std::vector<int> sorted = SortTopologically(nodes);
  const int capacity = std::max<int>(kLeastRowCapacity, std::ceil(std::sqrt(nodes.size() / 2)));
  std::vector<int> rows(nodes.size());
  std::vector<int> filled(nodes.size() + 2);
  // Part of a side branch that starts inside the group, such as the labels on their way to the loss.
  std::vector<bool> loose(nodes.size());
  int previous_row = 1;
  for (const int node : sorted) {
    int row = nodes[node].linked ? 1 : previous_row;
    for (const int tail : nodes[node].above) row = std::max(row, rows[tail] + 1);
    while (filled[row] == capacity) ++row;
    ++filled[previous_row = rows[node] = row];
    loose[node] = !nodes[node].enters && std::ranges::all_of(nodes[node].above, [&](int tail) {
      return loose[tail] && nodes[tail].below.size() == 1;
    });
  }
  for (const int node : std::views::reverse(sorted)) {
    if (!loose[node] || nodes[node].below.empty()) continue;
    int row = INT_MAX;
    for (const int head : nodes[node].below) row = std::min(row, rows[head] - 1);
    while (row > rows[node] && filled[row] == capacity) --row;
    if (row <= rows[node]) continue;
    --filled[std::exchange(rows[node], row)];
    ++filled[row];
  }
  return rows;
}

class Threader {
 public:
  explicit Threader(Layers& layers) : layers_(layers) {}

  std::vector<int> Thread(const Sketch::Link& link) {
    link_ = link;
    const int tail = link.tail.node == kBorder ? Lane(0, Role::kAhead) : link.tail.node;
    const int head = link.head.node == kBorder ? Lane(layers_.rows() - 1, Role::kAhead) : link.head.node;
    const int from = layers_.vertices[tail].row;
    const int to = layers_.vertices[head].row;
    std::vector<int> stops = {tail};
    for (int row = from + 1; row < to; ++row) stops.push_back(Lane(row, Role::kAhead));
    if (from >= to) {
      stops.push_back(Lane(from + 1, Role::kLowerTurn));
      for (int row = from; row >= to; --row) stops.push_back(Lane(row, Role::kBack));
      stops.push_back(Lane(to - 1, Role::kUpperTurn));
    }
    stops.push_back(head);

    std::vector<int> path;
    for (size_t i = 1; i < stops.size(); ++i) {
      const bool descends = layers_.vertices[stops[i - 1]].row < layers_.vertices[stops[i]].row;
      path.push_back(descends ? Segment(stops[i - 1], stops[i]) : Segment(stops[i], stops[i - 1]));
    }
    return path;
  }

 private:
  enum class Role : uint8_t { kAhead, kBack, kLowerTurn, kUpperTurn };

  int Lane(int row, Role role) {
    const auto [found, is_new] = lanes_.try_emplace({link_.net, row, role}, layers_.vertices.size());
    if (is_new) {
      layers_.vertices.push_back({.row = row, .backward = link_.gradient, .is_turn = role >= Role::kLowerTurn});
    }
    return found->second;
  }

  int Segment(int upper, int lower) {
    const auto [found, is_new] = segments_.try_emplace({link_.net, upper, lower}, layers_.segments.size());
    if (is_new) {
      layers_.gaps[layers_.vertices[upper].row].push_back(found->second);
      layers_.segments.push_back({upper, lower, upper == link_.tail.node ? link_.tail.port : kNone,
                                  lower == link_.head.node ? link_.head.port : kNone, link_.net, link_.gradient});
    }
    return found->second;
  }

  Layers& layers_;
  Sketch::Link link_;
  absl::flat_hash_map<std::tuple<int, int, Role>, int> lanes_;
  absl::flat_hash_map<std::tuple<int, int, int>, int> segments_;
};

// A port lies a little to the right of those before it, and well before the next vertex.
double PlaceOf(int place, int port) { return place + (port == kNone ? 0 : 0.5 * port / (port + 4.0)); }

void SortRow(const Layers& layers, const std::vector<double>& keys, std::vector<int>& row) {
  std::ranges::stable_sort(row, {},
                           [&](int vertex) { return std::pair(layers.vertices[vertex].backward, keys[vertex]); });
}

void Sweep(const Layers& layers, bool downward, Order& order) {
  std::vector<int> places = PlacesIn(layers, order);
  std::vector<double> means(places.size());
  std::vector<int> counts(places.size());
  for (int step = 1; step < layers.rows(); ++step) {
    const int row = downward ? step : layers.rows() - 1 - step;
    for (const int id : layers.gaps[downward ? row - 1 : row]) {
      const Layers::Segment& segment = layers.segments[id];
      const int vertex = downward ? segment.lower : segment.upper;
      const double other = downward ? PlaceOf(places[segment.upper], segment.upper_port)
                                    : PlaceOf(places[segment.lower], segment.lower_port);
      means[vertex] += (other - means[vertex]) / ++counts[vertex];
    }
    // One without neighbours on that side stays behind the one before it.
    double before = -1;
    for (const int vertex : order[row]) before = means[vertex] = counts[vertex] > 0 ? means[vertex] : before;
    SortRow(layers, means, order[row]);
    for (int place = 0; const int vertex : order[row]) places[vertex] = place++;
  }
}

}  // namespace

Layers::Layers(const Sketch& sketch) {
  int last_row = 0;
  for (const int row : AssignRows(sketch)) {
    const int node = vertices.size();
    vertices.push_back({.row = row, .node = node, .backward = sketch.nodes[node].backward});
    last_row = std::max(last_row, row);
  }
  gaps.resize(last_row + 1);
  Threader threader(*this);
  for (const Sketch::Link& link : sketch.links) paths.push_back(threader.Thread(link));
}

std::vector<int> Layers::Structure() const {
  std::vector<int> structure = {rows(), static_cast<int>(vertices.size())};
  for (const Vertex& vertex : vertices) structure.push_back(2 * vertex.row + (vertex.backward ? 1 : 0));
  for (const Segment& segment : segments) {
    structure.insert(structure.end(), {segment.upper, segment.lower, segment.upper_port, segment.lower_port});
  }
  return structure;
}

Order OrderBy(const Layers& layers, const std::vector<double>& keys) {
  Order order(layers.rows());
  for (int vertex = 0; vertex < std::ssize(keys); ++vertex) order[layers.vertices[vertex].row].push_back(vertex);
  for (std::vector<int>& row : order) SortRow(layers, keys, row);
  return order;
}

Order SweptOrder(const Layers& layers) {
  Order order = OrderBy(layers, std::vector<double>(layers.vertices.size()));
  Order best = order;
  int64_t fewest = CountCrossings(layers, order);
  for (int sweep = 0; sweep < kSweeps && fewest > 0; ++sweep) {
    Sweep(layers, sweep % 2 == 0, order);
    if (const int64_t crossings = CountCrossings(layers, order); crossings < fewest) {
      fewest = crossings;
      best = order;
    }
  }
  return best;
}

std::vector<int> PlacesIn(const Layers& layers, const Order& order) {
  std::vector<int> places(layers.vertices.size());
  for (const std::vector<int>& row : order) {
    for (int place = 0; const int vertex : row) places[vertex] = place++;
  }
  return places;
}

int64_t CountCrossings(const Layers& layers, const Order& order) {
  const std::vector<int> places = PlacesIn(layers, order);
  int64_t crossings = 0;
  std::vector<std::pair<double, double>> ends;
  std::vector<double> seen;
  for (const std::vector<int>& gap : layers.gaps) {
    ends.clear();
    for (const int id : gap) {
      const Layers::Segment& segment = layers.segments[id];
      ends.emplace_back(PlaceOf(places[segment.upper], segment.upper_port),
                        PlaceOf(places[segment.lower], segment.lower_port));
    }
    std::ranges::sort(ends);
    seen.clear();
    for (const auto& [upper, lower] : ends) {
      const auto further = std::ranges::upper_bound(seen, lower);
      crossings += seen.end() - further;
      seen.insert(further, lower);
    }
  }
  return crossings;
}

}  // namespace nnc::layout
