#include "viz/viewer/graph/walk.h"

#include <algorithm>
#include <cstdlib>
#include <tuple>

namespace nnc::viewer {
namespace {

Spot FirstInside(const Scene& scene, int card) {
  return card + 1 < std::ssize(scene.cards) ? Spot{scene.cards[card + 1].node} : Spot();
}

int CardAt(const Picture& picture, Spot spot) { return spot ? picture.scene.card_of[spot.node] : 0; }

}  // namespace

Spot Walk::Producer(const Picture& picture, Spot from) {
  return CardAt(picture, from) == 0 ? FirstInside(picture.scene, 0) : Follow(picture, from, true);
}

Spot Walk::Consumer(const Picture& picture, Spot from) {
  const int card = CardAt(picture, from);
  if (!picture.scene.cards[card].open) return Follow(picture, from, false);
  choices_.clear();
  return FirstInside(picture.scene, card);
}

Spot Walk::Follow(const Picture& picture, Spot from, bool to_producers) {
  const Scene& scene = picture.scene;
  const int card = CardAt(picture, from);
  const int node = scene.cards[card].node;
  const Node& here = picture.NodeOf(card);
  const auto is_here = [&](int other) { return node <= scene.cards[other].node && scene.cards[other].node < here.end; };
  const bool is_backward = here.ops > 0 && here.backward_ops == here.ops;
  const bool is_chip = from.value != kNone && picture.tree->NodeOf(Item::Value(from.value)) != kNone &&
                       picture.tree->index().OpOf(Item::Value(from.value)) == kNone && here.kind != Node::Kind::kInput;
  if (is_chip) return to_producers ? Spot() : Spot{node};

  // The same pass first, and then the nearest.
  std::vector<std::tuple<bool, int, int>> ends;
  for (const Scene::Wire& wire : scene.wires) {
    const int other = to_producers ? wire.from : wire.to;
    if (!is_here(to_producers ? wire.to : wire.from) || is_here(other)) continue;
    if (!to_producers && from.value != kNone && !std::ranges::binary_search(wire.values, from.value)) continue;
    ends.emplace_back(wire.saved || wire.gradient != is_backward, std::abs(other - card), other);
  }
  // A wire's value out of a closed group was produced by that group.
  if (to_producers && from.value != kNone && here.is_group()) ends = {{false, 0, card}};
  std::ranges::sort(ends);
  std::vector<Spot> choices;
  for (const auto& [crosses, distance, other] : ends) {
    const Spot spot = {scene.cards[other].node};
    if (std::ranges::find(choices, spot) == choices.end()) choices.push_back(spot);
  }
  if (to_producers && here.kind == Node::Kind::kOp) {
    for (const int value : picture.tree->ChipsOf(here.id)) choices.push_back({node, value});
  }
  if (choices.empty()) return {};
  choices_ = std::move(choices);
  return choices_.front();
}

Spot Walk::Sibling(const Picture& picture, Spot from, int direction) {
  const Scene& scene = picture.scene;
  const int card = CardAt(picture, from);
  if (card == 0) return FirstInside(scene, 0);
  const auto is_in_sight = [&](Spot spot) {
    return spot.node < std::ssize(scene.card_of) && scene.cards[scene.card_of[spot.node]].node == spot.node;
  };
  if (const auto found = std::ranges::find(choices_, from);
      found != choices_.end() && choices_.size() > 1 && std::ranges::all_of(choices_, is_in_sight)) {
    return choices_[(found - choices_.begin() + choices_.size() + direction) % choices_.size()];
  }
  choices_.clear();
  for (int other = card + direction; other > 0 && other < std::ssize(scene.cards); other += direction) {
    if (scene.cards[other].parent == scene.cards[card].parent) return {scene.cards[other].node};
  }
  return {};
}

}  // namespace nnc::viewer
