#include "viz/dot/arrangement.h"

#include <algorithm>

namespace nnc::dot {
namespace {

struct Links {
  bool has_input = false;
  bool has_reader = false;
  bool has_straight_input = false;
  int left = kNone;
  int right = kNone;
  int row = 0;
};

Course CourseOf(const Diagram& diagram, const Arrow& arrow, std::vector<Links>& links) {
  const Box& source = diagram.boxes[arrow.from];
  Links& to = links[arrow.to];
  const bool is_first_reader = !std::exchange(links[arrow.from].has_reader, true);
  to.has_input = true;
  if (!is_first_reader)
    return !source.after_backward && diagram.boxes[arrow.to].backward ? Course::kSaved : Course::kFree;

  const bool is_data = !source.is_source() || (source.kind == Box::Kind::kInput && source.scope.empty());
  if (is_data) return std::exchange(to.has_straight_input, true) ? Course::kFree : Course::kStraight;
  if (to.right != kNone) return Course::kFree;
  (to.left == kNone ? to.left : to.right) = arrow.from;
  return to.right == kNone ? Course::kFromLeft : Course::kFromRight;
}

std::vector<std::pair<int, int>> FindNeighbours(const Diagram& diagram, const std::vector<Links>& links) {
  // For each group, the leftmost box in the row of an op that has arrows.
  std::vector<int> anchors(diagram.groups.size(), kNone);
  for (int box = 0; box < std::ssize(links); ++box) {
    if (!links[box].has_input) continue;
    for (int group = diagram.boxes[box].group; group != kNone && anchors[group] == kNone;
         group = diagram.groups[group].parent) {
      anchors[group] = links[box].left == kNone ? box : links[box].left;
    }
  }
  std::vector<std::pair<int, int>> neighbours;
  for (int box = 0; box < std::ssize(links); ++box) {
    if (links[box].has_input || links[box].has_reader) continue;
    int group = diagram.boxes[box].group;
    while (group != kNone && anchors[group] == kNone) group = diagram.groups[group].parent;
    if (group != kNone) neighbours.emplace_back(box, std::exchange(anchors[group], box));
  }
  return neighbours;
}

}  // namespace

Arrangement Arrange(const Diagram& diagram) {
  Arrangement arrangement;
  std::vector<Links> links(diagram.boxes.size());
  for (const Arrow& arrow : diagram.arrows) {
    arrangement.courses.push_back(CourseOf(diagram, arrow, links));
    links[arrow.to].row = std::max(links[arrow.to].row, links[arrow.from].row + 1);
  }
  arrangement.neighbours = FindNeighbours(diagram, links);
  if (!links.empty()) arrangement.lowest_box = std::ranges::max_element(links, {}, &Links::row) - links.begin();
  return arrangement;
}

}  // namespace nnc::dot
