// Hints that make Graphviz stack a model's layers along one line. Left alone it lifts each layer's parameters beside
// the layer before, and the picture becomes a staircase.

#ifndef VIZ_DOT_ARRANGEMENT_H_
#define VIZ_DOT_ARRANGEMENT_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "viz/dot/diagram.h"

namespace nnc::dot {

enum class Course : uint8_t {
  kFree,
  kStraight,  // Part of the line.
  kFromLeft,  // Its source stands beside its reader.
  kFromRight,
  kSaved,  // From the forward pass to the backward pass: long, and best kept out of the way.
};

struct Arrangement {
  std::vector<Course> courses;  // By arrow.
  // A box with no arrows, and one to stand beside, lest it float to the top and stretch its scope.
  std::vector<std::pair<int, int>> neighbours;
  int lowest_box = kNone;
};

Arrangement Arrange(const Diagram& diagram);

}  // namespace nnc::dot

#endif  // VIZ_DOT_ARRANGEMENT_H_
