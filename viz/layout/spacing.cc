#include "viz/layout/spacing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <span>
#include <tuple>
#include <utility>

namespace nnc::layout {
namespace {

constexpr float kBetweenNodes = 24;
constexpr float kBesideLane = 16;
// Links keep this far from a node's corners.
constexpr float kCornerMargin = 24;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Vertices that straight segments join, so that they move as one.
struct Strand {
  struct Tie {
    int other = 0;
    float distance = 0;
  };

  int nodes = 0;
  int vertices = 0;
  std::vector<Tie> left;    // It stands at least this far right of these,
  std::vector<Tie> right;   // and left of these,
  std::vector<Tie> wishes;  // and would like to be this far from these.
  int rank = 0;             // Greater than that of all to its left.
  float low = -kInfinity;
  float high = kInfinity;
  std::optional<float> x;
};

class Spacer {
 public:
  Spacer(const Sketch& sketch, const Layers& layers, const Order& order)
      : sketch_(sketch),
        layers_(layers),
        order_(order),
        places_(PlacesIn(layers, order)),
        straight_(layers.segments.size()),
        straight_above_(layers.vertices.size(), kNone) {}

  Spacing Run() {
    Straighten();
    FormStrands();
    RankStrands();
    FixStrands();
    for (size_t vertex = 0; vertex < offsets_.size(); ++vertex) {
      spacing_.centers.push_back(*strands_[strand_of_[vertex]].x + offsets_[vertex]);
    }
    for (const Layers::Segment& segment : layers_.segments) {
      spacing_.ends.push_back({spacing_.centers[segment.upper] + UpperOffset(segment),
                               spacing_.centers[segment.lower] + LowerOffset(segment)});
    }
    for (const std::vector<int>& gap : layers_.gaps) {
      SpreadEnds(gap, true);
      SpreadEnds(gap, false);
    }
    return std::move(spacing_);
  }

 private:
  bool IsNode(int vertex) const { return layers_.vertices[vertex].node != kNone; }
  float HalfWidth(int vertex) const { return IsNode(vertex) ? sketch_.nodes[vertex].size.x / 2 : 0; }

  float UpperOffset(const Layers::Segment& segment) const {
    if (segment.upper_port == kNone) return 0;
    return sketch_.nodes[segment.upper].bottom_ports[segment.upper_port] - HalfWidth(segment.upper);
  }
  float LowerOffset(const Layers::Segment& segment) const {
    if (segment.lower_port == kNone) return 0;
    return sketch_.nodes[segment.lower].top_ports[segment.lower_port] - HalfWidth(segment.lower);
  }

  bool MayBeStraight(const Layers::Segment& segment) const {
    const Layers::Vertex& upper = layers_.vertices[segment.upper];
    const Layers::Vertex& lower = layers_.vertices[segment.lower];
    return upper.backward == lower.backward && !upper.is_turn && !lower.is_turn;
  }

  // For each vertex, the most nodes on any way from it to the top, or to the bottom.
  std::vector<int> LongestWays(bool up) const {
    std::vector<int> lengths(layers_.vertices.size());
    std::fill_n(lengths.begin(), sketch_.nodes.size(), 1);
    for (int i = 0; i + 1 < layers_.rows(); ++i) {
      for (const int id : layers_.gaps[up ? i : layers_.rows() - 2 - i]) {
        const Layers::Segment& segment = layers_.segments[id];
        if (!MayBeStraight(segment)) continue;
        const int vertex = up ? segment.lower : segment.upper;
        lengths[vertex] =
            std::max(lengths[vertex], lengths[up ? segment.upper : segment.lower] + (IsNode(vertex) ? 1 : 0));
      }
    }
    return lengths;
  }

  // Each vertex gets at most one straight segment above and one below, and no two of them cross.
  void Straighten() {
    const std::vector<int> above = LongestWays(true);
    const std::vector<int> below = LongestWays(false);
    const auto off_center = [&](int vertex) {
      return std::abs(2 * places_[vertex] + 1 - static_cast<int>(order_[layers_.vertices[vertex].row].size()));
    };
    const auto precedence = [&](int id) {
      const Layers::Segment& segment = layers_.segments[id];
      const int row = layers_.vertices[segment.upper].row;
      const bool is_inner_lane =
          !IsNode(segment.upper) && !IsNode(segment.lower) && row > 0 && row + 2 < layers_.rows();
      // The middle one of three branches, but the left one of two.
      return std::tuple(!is_inner_lane, segment.gradient, -above[segment.upper] - below[segment.lower],
                        off_center(segment.upper) + off_center(segment.lower),
                        places_[segment.upper] + places_[segment.lower], id);
    };
    for (std::vector<int> gap : layers_.gaps) {
      std::ranges::sort(gap, {}, precedence);
      std::map<int, int> taken;
      for (const int id : gap) {
        const Layers::Segment& segment = layers_.segments[id];
        if (!MayBeStraight(segment)) continue;
        const int upper = places_[segment.upper];
        const int lower = places_[segment.lower];
        const auto next = taken.lower_bound(upper);
        if (next != taken.end() && (next->first == upper || next->second <= lower)) continue;
        if (next != taken.begin() && std::prev(next)->second >= lower) continue;
        taken[upper] = lower;
        straight_[id] = true;
        straight_above_[segment.lower] = id;
      }
    }
  }

  void FormStrands() {
    strand_of_.resize(layers_.vertices.size());
    offsets_.resize(layers_.vertices.size());
    for (const std::vector<int>& row : order_) {
      for (int before = kNone; const int vertex : row) {
        if (const int id = straight_above_[vertex]; id != kNone) {
          const Layers::Segment& segment = layers_.segments[id];
          strand_of_[vertex] = strand_of_[segment.upper];
          offsets_[vertex] = offsets_[segment.upper] + UpperOffset(segment) - LowerOffset(segment);
        } else {
          strand_of_[vertex] = strands_.size();
          strands_.emplace_back();
        }
        ++strands_[strand_of_[vertex]].vertices;
        strands_[strand_of_[vertex]].nodes += IsNode(vertex) ? 1 : 0;
        if (before != kNone) KeepApart(before, vertex);
        before = vertex;
      }
    }
    for (const Layers::Segment& segment : layers_.segments) {
      const int upper = strand_of_[segment.upper];
      const int lower = strand_of_[segment.lower];
      if (upper == lower) continue;
      const float distance =
          offsets_[segment.upper] + UpperOffset(segment) - offsets_[segment.lower] - LowerOffset(segment);
      strands_[lower].wishes.push_back({upper, distance});
      strands_[upper].wishes.push_back({lower, -distance});
    }
  }

  void KeepApart(int left, int right) {
    const float distance = HalfWidth(left) + (IsNode(left) && IsNode(right) ? kBetweenNodes : kBesideLane) +
                           HalfWidth(right) + offsets_[left] - offsets_[right];
    strands_[strand_of_[left]].right.push_back({strand_of_[right], distance});
    strands_[strand_of_[right]].left.push_back({strand_of_[left], distance});
  }

  // Strands never cross, so "left of" has no cycles.
  void RankStrands() {
    std::vector<int> waiting;
    std::vector<int> ready;
    for (const Strand& strand : strands_) {
      if (strand.left.empty()) ready.push_back(waiting.size());
      waiting.push_back(strand.left.size());
    }
    for (int rank = 0; rank < std::ssize(ready); ++rank) {
      strands_[ready[rank]].rank = rank;
      for (const Strand::Tie& tie : strands_[ready[rank]].right) {
        if (--waiting[tie.other] == 0) ready.push_back(tie.other);
      }
    }
  }

  // The heaviest strand goes first. Each next one, joined to those if any is, comes as near to its wishes as it may.
  void FixStrands() {
    const auto turn = [&](int id, bool joined) {
      return std::tuple(!joined, -strands_[id].nodes, -strands_[id].vertices, id);
    };
    std::set<std::tuple<bool, int, int, int>> queue;
    for (int id = 0; id < std::ssize(strands_); ++id) queue.insert(turn(id, false));
    while (!queue.empty()) {
      const int id = std::get<3>(queue.extract(queue.begin()).value());
      Strand& strand = strands_[id];
      if (strand.x) continue;
      std::vector<float> wishes;
      for (const Strand::Tie& wish : strand.wishes) {
        if (const std::optional<float> other = strands_[wish.other].x) {
          wishes.push_back(*other + wish.distance);
        } else {
          queue.insert(turn(wish.other, true));
        }
      }
      std::ranges::sort(wishes);
      strand.x = std::max(strand.low, std::min(strand.high, wishes.empty() ? 0 : wishes[wishes.size() / 2]));
      strand.low = strand.high = *strand.x;
      Push(id, true);
      Push(id, false);
    }
  }

  // Narrows the bounds of all to one side of a strand, so that whatever stands between two fixed ones has room.
  void Push(int start, bool rightward) {
    const int sign = rightward ? 1 : -1;
    std::set<std::pair<int, int>> front = {{0, start}};
    while (!front.empty()) {
      const Strand& strand = strands_[front.extract(front.begin()).value().second];
      for (const Strand::Tie& tie : rightward ? strand.right : strand.left) {
        Strand& other = strands_[tie.other];
        float& bound = rightward ? other.low : other.high;
        const float pushed = (rightward ? strand.low : strand.high) + sign * tie.distance;
        if (other.x || sign * pushed <= sign * bound) continue;
        bound = pushed;
        front.emplace(sign * other.rank, tie.other);
      }
    }
  }

  // Gives each net that meets a node without ports a point of its own.
  void SpreadEnds(std::vector<int> gap, bool at_upper) {
    const auto vertex_of = [&](int id) { return at_upper ? layers_.segments[id].upper : layers_.segments[id].lower; };
    std::erase_if(gap, [&](int id) {
      const Layers::Segment& segment = layers_.segments[id];
      return !IsNode(vertex_of(id)) || (at_upper ? segment.upper_port : segment.lower_port) != kNone;
    });
    std::ranges::sort(gap, {}, [&](int id) { return std::tuple(vertex_of(id), layers_.segments[id].net, id); });
    for (auto first = gap.begin(); first != gap.end();) {
      const auto last = std::find_if(first, gap.end(), [&](int id) { return vertex_of(id) != vertex_of(*first); });
      SpreadAlong(vertex_of(*first), {first, last}, at_upper);
      first = last;
    }
  }

  // The straight net, or else the nearest, takes the middle. The others lean towards where they come from.
  void SpreadAlong(int node, std::span<const int> segments, bool at_upper) {
    struct Slot {
      float x;
      bool gradient;
      int net;
      bool straight = false;
    };
    std::vector<Slot> slots;
    for (const int id : segments) {
      const Layers::Segment& segment = layers_.segments[id];
      const float other = at_upper ? spacing_.ends[id].lower : spacing_.ends[id].upper;
      if (slots.empty() || slots.back().net != segment.net) slots.push_back({other, segment.gradient, segment.net});
      if (straight_[id]) slots.back() = {other, segment.gradient, segment.net, true};
    }
    if (slots.size() == 1) return;
    const float center = spacing_.centers[node];
    std::ranges::sort(slots, {},
                      [](const Slot& slot) { return std::tuple(slot.x, !slot.straight, slot.gradient, slot.net); });
    const int middle =
        std::ranges::min_element(
            slots, {}, [&](const Slot& slot) { return std::pair(!slot.straight, std::abs(slot.x - center)); }) -
        slots.begin();
    slots[middle].x = center;
    const float reach = std::max(HalfWidth(node) - kCornerMargin, HalfWidth(node) / 2);
    for (const int sign : {-1, 1}) {
      const int count = sign < 0 ? middle : std::ssize(slots) - 1 - middle;
      const float step = std::min(kBesideLane, reach / std::max(count, 1));
      float distance = 0;
      for (int i = 1; i <= count; ++i) {
        float& x = slots[middle + sign * i].x;
        distance = std::min(std::max(sign * (x - center), distance + step), reach - step * (count - i));
        x = center + sign * distance;
      }
    }
    std::ranges::sort(slots, {}, &Slot::net);
    for (const int id : segments) {
      (at_upper ? spacing_.ends[id].upper : spacing_.ends[id].lower) =
          std::ranges::lower_bound(slots, layers_.segments[id].net, {}, &Slot::net)->x;
    }
  }

  const Sketch& sketch_;
  const Layers& layers_;
  const Order& order_;
  const std::vector<int> places_;
  std::vector<bool> straight_;
  std::vector<int> straight_above_;
  std::vector<Strand> strands_;
  std::vector<int> strand_of_;
  std::vector<float> offsets_;  // Of each vertex's centre from its strand's x.
  Spacing spacing_;
};

}  // namespace

Spacing Space(const Sketch& sketch, const Layers& layers, const Order& order) {
  return Spacer(sketch, layers, order).Run();
}

}  // namespace nnc::layout
