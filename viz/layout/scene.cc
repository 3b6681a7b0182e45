#include "viz/layout/scene.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <ranges>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "viz/layout/drawing.h"
#include "viz/layout/layers.h"

namespace nnc::layout {
namespace {

// They bound the work for a group, whatever its edges. No picture with more could be read.
constexpr int kMaxLinks = 600;
constexpr int kMaxPorts = 48;
// An inner group with more rows than this wraps too.
constexpr int kMaxRowsInOneColumn = 24;
constexpr Point kInnerRoom = {1200, 800};
constexpr int kBorder = Sketch::kBorder;

// An open card.
struct Frame {
  struct Port {
    bool at_top = false;
    float x = 0;
  };

  Sketch sketch;
  std::vector<int> children;                            // Cards, in the order of the sketch's nodes.
  absl::flat_hash_map<std::pair<int, int>, int> links;  // By net and target.
  absl::flat_hash_map<int, Port> ports;                 // By net.
  Drawing drawing;
};

// The part of a wire that lies in one frame. Its ends are nodes of that frame's sketch, or the border.
struct Leg {
  int frame;
  int source;
  int target;
  int link = kNone;
};

int NetOf(const Scene::Wire& wire) { return 2 * wire.from + (wire.gradient ? 1 : 0); }

class Composer {
 public:
  Composer(const Hierarchy& tree, const SceneOptions& options, Orderer& orderer)
      : tree_(tree), options_(options), orderer_(orderer) {}

  Scene Run() {
    AddCards();
    AddWires();
    for (int card = std::ssize(scene_.cards) - 1; card >= 0; --card) {
      if (scene_.cards[card].open) DrawFrame(card);
    }
    scene_.cards[0].box.max = FrameOf(0).drawing.size;
    for (int id = 1; id < std::ssize(scene_.cards); ++id) {
      Scene::Card& card = scene_.cards[id];
      card.box = FrameOf(card.parent).drawing.boxes[places_[id]].Moved(scene_.cards[card.parent].box.min);
    }
    for (size_t wire = 0; wire < legs_.size(); ++wire) Join(legs_[wire], scene_.wires[wire]);
    return std::move(scene_);
  }

 private:
  Frame& FrameOf(int card) { return frames_[frame_of_[card]]; }

  void AddCards() {
    std::vector<int>& card_of = scene_.card_of;
    card_of.resize(tree_.nodes().size());
    for (int id = 0; id < std::ssize(card_of);) {
      const Node& node = tree_[id];
      const bool open = id == 0 || (node.is_group() && options_.is_open(id));
      const int parent = id == 0 ? kNone : card_of[node.parent];
      if (open && node.kind == Node::Kind::kRest) {
        card_of[id++] = parent;
        continue;
      }
      const int card = scene_.cards.size();
      scene_.cards.push_back({id, parent, id == 0 ? 0 : scene_.cards[parent].depth + 1, open});
      places_.push_back(id == 0 ? 0 : FrameOf(parent).children.size());
      if (id > 0) FrameOf(parent).children.push_back(card);
      frame_of_.push_back(open ? std::ssize(frames_) : kNone);
      if (open) frames_.emplace_back();
      const int next = open ? id + 1 : node.end;
      std::fill(card_of.begin() + id, card_of.begin() + next, card);
      id = next;
    }
  }

  void AddWires() {
    absl::flat_hash_map<std::tuple<int, int, bool>, int> ids;
    std::vector<int> lengths;
    for (const Edge& edge : tree_.edges()) {
      const int from = scene_.card_of[edge.from];
      const int to = scene_.card_of[edge.to];
      if (from == to) continue;
      const bool gradient = tree_[edge.from].backward_ops > 0;
      const auto [found, is_new] = ids.try_emplace({from, to, gradient}, scene_.wires.size());
      if (is_new) {
        scene_.wires.push_back({.from = from, .to = to, .gradient = gradient, .saved = !gradient});
        lengths.push_back(std::abs(edge.to - edge.from));
      }
      Scene::Wire& wire = scene_.wires[found->second];
      wire.values.push_back(edge.value);
      wire.saved = wire.saved && tree_[edge.to].backward_ops > 0;
    }
    std::vector<int> shortest_first(lengths.size());
    std::iota(shortest_first.begin(), shortest_first.end(), 0);
    std::ranges::stable_sort(shortest_first, {}, [&](int wire) { return lengths[wire]; });
    legs_.resize(lengths.size());
    for (const int id : shortest_first) {
      Scene::Wire& wire = scene_.wires[id];
      std::ranges::sort(wire.values);
      wire.values.erase(std::unique(wire.values.begin(), wire.values.end()), wire.values.end());
      std::vector<Leg> legs = LegsOf(wire);
      if (!std::ranges::all_of(legs, [&](const Leg& leg) { return HasRoom(leg, NetOf(wire)); })) {
        ++scene_.unrouted;
        continue;
      }
      for (Leg& leg : legs) AddLink(leg, wire);
      legs_[id] = std::move(legs);
    }
  }

  // Out of the frames around its source, and into those around its target.
  std::vector<Leg> LegsOf(const Scene::Wire& wire) const {
    std::vector<Leg> out;
    std::vector<Leg> in;
    int from = wire.from;
    int to = wire.to;
    while (scene_.cards[from].parent != scene_.cards[to].parent) {
      if (scene_.cards[from].depth >= scene_.cards[to].depth) {
        out.push_back({scene_.cards[from].parent, places_[from], kBorder});
        from = out.back().frame;
      } else {
        in.push_back({scene_.cards[to].parent, kBorder, places_[to]});
        to = in.back().frame;
      }
    }
    out.push_back({scene_.cards[from].parent, places_[from], places_[to]});
    out.insert(out.end(), in.rbegin(), in.rend());
    return out;
  }

  bool HasRoom(const Leg& leg, int net) {
    const Frame& frame = FrameOf(leg.frame);
    if (frame.links.contains({net, leg.target})) return true;
    const bool needs_port = (leg.source == kBorder || leg.target == kBorder) && !frame.ports.contains(net);
    return frame.links.size() < kMaxLinks && (!needs_port || frame.ports.size() < kMaxPorts);
  }

  void AddLink(Leg& leg, const Scene::Wire& wire) {
    Frame& frame = FrameOf(leg.frame);
    const int net = NetOf(wire);
    const auto [found, is_new] = frame.links.try_emplace({net, leg.target}, frame.sketch.links.size());
    leg.link = found->second;
    if (!is_new) return;
    const auto [tail, head] = wire.gradient ? std::pair(leg.target, leg.source) : std::pair(leg.source, leg.target);
    frame.sketch.links.push_back({{tail}, {head}, net, wire.gradient});
    if (tail == kBorder || head == kBorder) frame.ports[net].at_top = tail == kBorder;
  }

  Sketch::Node NodeFor(int card) {
    const int id = scene_.cards[card].node;
    const Node& node = tree_[id];
    Sketch::Node result = {.backward = node.ops > 0 && node.backward_ops == node.ops};
    if (!scene_.cards[card].open) {
      result.size = options_.measure(id, false);
      result.labelled = !result.backward;
      return result;
    }
    result.size = FrameOf(card).drawing.size;
    for (const auto& [net, port] : FrameOf(card).ports) {
      (port.at_top ? result.top_ports : result.bottom_ports).push_back(port.x);
    }
    std::ranges::sort(result.top_ports);
    std::ranges::sort(result.bottom_ports);
    return result;
  }

  void DrawFrame(int card) {
    Frame& frame = FrameOf(card);
    Sketch& sketch = frame.sketch;
    for (const int child : frame.children) sketch.nodes.push_back(NodeFor(child));
    for (Sketch::Link& link : sketch.links) {
      for (Sketch::End* end : {&link.tail, &link.head}) {
        if (end->node == kBorder || !scene_.cards[frame.children[end->node]].open) continue;
        const Frame::Port port = FrameOf(frame.children[end->node]).ports.at(link.net);
        const std::vector<float>& xs =
            port.at_top ? sketch.nodes[end->node].top_ports : sketch.nodes[end->node].bottom_ports;
        end->port = std::ranges::lower_bound(xs, port.x) - xs.begin();
      }
    }

    const int node = scene_.cards[card].node;
    const Layers layers(sketch);
    const std::string key = tree_.Key(node);
    if (card == 0) {
      sketch.room = options_.room;
    } else {
      sketch.header = kHeader;
      sketch.title_width = options_.measure(node, true).x;
      if (layers.rows() > kMaxRowsInOneColumn) sketch.room = kInnerRoom;
    }
    if (const auto kept = options_.breaks.find(key); kept != options_.breaks.end()) sketch.breaks = kept->second;
    frame.drawing = Draw(sketch, layers, orderer_.OrderOf(layers));
    if (sketch.room) scene_.breaks[key] = frame.drawing.breaks;

    for (int id = 0; const Sketch::Link& link : sketch.links) {
      const std::vector<Point>& line = frame.drawing.lines[id++];
      if (link.tail.node == kBorder) frame.ports[link.net].x = line.front().x;
      if (link.head.node == kBorder) frame.ports[link.net].x = line.back().x;
    }
  }

  void Join(const std::vector<Leg>& legs, Scene::Wire& wire) {
    for (const Leg& leg : legs) {
      const std::vector<Point>& line = FrameOf(leg.frame).drawing.lines[leg.link];
      for (size_t i = 0; i < line.size(); ++i) {
        Extend(wire.line, line[wire.gradient ? line.size() - 1 - i : i] + scene_.cards[leg.frame].box.min);
      }
    }
    if (!legs.empty()) wire.bounds = {wire.line[0], wire.line[0]};
    for (const Point point : wire.line) wire.bounds = wire.bounds.With({point, point});
  }

  const Hierarchy& tree_;
  const SceneOptions& options_;
  Orderer& orderer_;
  Scene scene_;
  std::vector<Frame> frames_;
  std::vector<int> frame_of_;           // By card.
  std::vector<int> places_;             // By card: its node in its parent's sketch.
  std::vector<std::vector<Leg>> legs_;  // By wire.
};

}  // namespace

Scene Compose(const Hierarchy& tree, const SceneOptions& options, Orderer& orderer) {
  return Composer(tree, options, orderer).Run();
}

}  // namespace nnc::layout
