#include "viz/viewer/graph/picture.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "viz/layout/drawing.h"
#include "viz/viewer/text.h"

namespace nnc::viewer {
namespace {

constexpr float kLabelOffset = 7;
constexpr float kWireReach = 5;  // On the screen.

Scene ComposeScene(const GraphModel& model, Faces& faces, Point room, layout::Breaks breaks, layout::Orderer& orderer) {
  const auto measure = [&](int node, bool open) {
    const Face& face = faces[node];
    return open ? Point{face.title_left + face.title_width + Face::kInset, 0} : face.size;
  };
  return Compose(model.tree(), {[&](int node) { return model.IsOpen(node); }, measure, room, std::move(breaks)},
                 orderer);
}

// One for each card's results: under the card and beside their wire, on a side where no other wire is in the way.
std::vector<Picture::Label> PlaceLabels(const Picture& picture) {
  const Scene& scene = picture.scene;
  std::vector<std::vector<int>> under(scene.cards.size());
  for (int id = 0; const Scene::Wire& wire : scene.wires) {
    if (!wire.line.empty()) under[wire.gradient ? wire.to : wire.from].push_back(id);
    ++id;
  }
  std::vector<Picture::Label> labels;
  for (int card = 0; card < std::ssize(under); ++card) {
    // The main result says more than one that only the backward pass reads.
    const auto first = std::ranges::min_element(
        under[card], {}, [&](int id) { return std::pair(scene.wires[id].gradient, scene.wires[id].saved); });
    if (first == under[card].end() || scene.wires[*first].gradient) continue;
    if (picture.NodeOf(card).kind == Node::Kind::kInput) continue;
    const Scene::Wire& wire = scene.wires[*first];
    const Point start = wire.line.front();
    Box room = scene.cards[card].box.Grown(kGrid);
    for (const int other : under[card]) {
      if (!scene.wires[other].gradient) continue;
      const float x = scene.wires[other].line.back().x;
      if (x < start.x) room.min.x = std::max(room.min.x, x + kLabelOffset);
      if (x > start.x) room.max.x = std::min(room.max.x, x - kLabelOffset);
    }
    std::string text = BriefType(picture.tree->index().graph().values[picture.SpotOf(wire).value]);
    const float wanted = std::ceil(1.04f * TextWidth(text, {.font = Font::kSmall}));
    const float right = room.max.x - start.x - kLabelOffset;
    const float left = start.x - room.min.x - kLabelOffset;
    const bool at_left = wanted > right && left > right + 1;
    const float width = std::min(wanted, at_left ? left : right);
    const float x = at_left ? start.x - kLabelOffset - width : start.x + kLabelOffset;
    if (width < 3 * kGrid) continue;
    labels.push_back(
        {*first, std::move(text), {{x, start.y + 5}, {x + width, start.y + layout::kLabelHeight}}, at_left});
  }
  return labels;
}

float Distance(Point point, Point from, Point to) {
  const Point along = to - from;
  const Point offset = point - from;
  const float length = std::max(along.x * along.x + along.y * along.y, 1e-6f);
  const Point miss = offset - along * std::clamp((offset.x * along.x + offset.y * along.y) / length, 0.0f, 1.0f);
  return std::hypot(miss.x, miss.y);
}

}  // namespace

Picture::Picture(const GraphModel& model, std::shared_ptr<Faces> faces, Point room, layout::Breaks breaks,
                 layout::Orderer& orderer)
    : tree(model.shared_tree()),
      faces(std::move(faces)),
      scene(ComposeScene(model, *this->faces, room, std::move(breaks), orderer)) {
  labels = PlaceLabels(*this);
}

int Picture::CardOf(Item item) const {
  const int node = tree->NodeOf(item);
  return node == kNone ? kNone : scene.card_of[node];
}

int Picture::CardLike(const Picture& other, int card) const {
  int node = other.scene.cards[card].node;
  if (other.tree != tree) {
    // A rest or a range is found by its first child.
    int levels = 0;
    while (!other.tree->ItemOf(node + levels)) ++levels;
    const Item item = other.tree->ItemOf(node + levels);
    node = tree->NodeOf(tree->index().Find(item.kind, other.tree->index().path(item)));
    for (; levels > 0 && node != kNone; --levels) node = (*tree)[node].parent;
    if (node == kNone || (*tree)[node].kind != other.NodeOf(card).kind) return kNone;
  }
  return scene.cards[scene.card_of[node]].node == node ? scene.card_of[node] : kNone;
}

Spot Picture::SpotOf(const Scene::Wire& wire) const {
  // Of several values, the one that the forward pass goes on with.
  const analysis::Index& index = tree->index();
  const auto goes_on = [&](int value) {
    return std::ranges::any_of(index.consumers(value), [&](int op) {
      return index.phase(op) == analysis::Phase::kForward && CardOf(Item::Op(op)) == wire.to;
    });
  };
  const auto main = std::find_if(wire.values.rbegin(), wire.values.rend(), goes_on);
  return {scene.cards[wire.from].node, main == wire.values.rend() ? wire.values.back() : *main};
}

Spot Picture::SpotAt(Point point, float zoom) const {
  Spot spot;
  for (int id = 1; id < std::ssize(scene.cards); ++id) {
    const Scene::Card& card = scene.cards[id];
    if (!card.box.Holds(point)) continue;
    spot = {card.node};
    if (card.open && point.y > card.box.min.y + layout::kHeader) continue;
    for (const Face::Chip& chip : FaceOf(id).chips) {
      if (zoom >= kDetailZoom && chip.box.Holds(point - card.box.min)) spot.value = chip.values.front();
    }
    return spot;
  }
  for (const Label& label : labels) {
    if (zoom >= kDetailZoom && label.box.Holds(point)) return SpotOf(scene.wires[label.wire]);
  }
  const Scene::Wire* nearest = nullptr;
  float reach = kWireReach / zoom;
  for (const Scene::Wire& wire : scene.wires) {
    if (!wire.bounds.Grown(reach).Holds(point)) continue;
    for (size_t i = 1; i < wire.line.size(); ++i) {
      if (const float distance = Distance(point, wire.line[i - 1], wire.line[i]); distance < reach) {
        reach = distance;
        nearest = &wire;
      }
    }
  }
  return nearest != nullptr ? SpotOf(*nearest) : spot;
}

void OpenFirstView(GraphModel& model, const std::shared_ptr<Faces>& faces, Point room) {
  constexpr float kReadableZoom = 0.82f;
  constexpr int kMaxTries = 16;
  constexpr size_t kMaxChildren = 24;
  const Hierarchy& tree = model.tree();
  layout::Orderer orderer;
  // By level, and then by size.
  std::set<std::tuple<int, int, int>> candidates;
  const auto offer_children = [&](int node, int level) {
    for (const int child : tree.ChildrenOf(node)) {
      const Node::Kind kind = tree[child].kind;
      if (kind == Node::Kind::kScope || kind == Node::Kind::kRepeat) candidates.emplace(level, -tree[child].ops, child);
    }
  };
  offer_children(0, 0);
  for (int tries = 0; tries < kMaxTries && !candidates.empty(); ++tries) {
    const auto [level, size, node] = candidates.extract(candidates.begin()).value();
    const std::vector<int> children = tree.ChildrenOf(node);
    const bool is_repeat = tree[node].kind == Node::Kind::kRepeat;
    // A scope around nearly everything says nothing while it is closed.
    if (!is_repeat && tree[node].ops + 2 >= tree[0].ops && tree[node].ops > 2) model.SetOpen(node, true);
    if (model.IsOpen(node)) {
      offer_children(node, level);
      continue;
    }
    const int shown = is_repeat ? children.front() : node;
    if (tree.ChildrenOf(shown).size() > kMaxChildren || tree[shown].kind != Node::Kind::kScope) continue;
    model.SetOpen(node, true);
    model.SetOpen(shown, true);
    if (tree[children.back()].kind == Node::Kind::kRest) model.SetOpen(children.back(), false);
    if (ScaleToFit(ComposeScene(model, *faces, room, {}, orderer).size(), room) >= kReadableZoom) {
      offer_children(shown, level + 1);
    } else {
      model.SetOpen(shown, false);
      model.SetOpen(node, false);
    }
  }
  model.TakeToggled();
}

}  // namespace nnc::viewer
