// What a node's card says, and how large that makes it.

#ifndef VIZ_VIEWER_GRAPH_FACE_H_
#define VIZ_VIEWER_GRAPH_FACE_H_

#include <array>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "viz/layout/geometry.h"
#include "viz/layout/hierarchy.h"
#include "viz/record/labels.h"

namespace nnc::viewer {

using layout::Box;
using layout::Point;

// Lengths are in points at a zoom of 1, from the card's top left corner.
struct Face {
  static constexpr float kInset = 10;
  static constexpr float kTitleTop = 7;
  static constexpr float kNoteTop = 25;
  // How far the cards behind a repeat's show under it.
  static constexpr float kStackDepth = 8;

  struct Chip {
    std::vector<int> values;  // Several for the last, which stands for those that do not fit.
    std::string text;
    bool is_parameter = false;
    Box box;
  };

  Point size;
  std::string title;
  float title_left = kInset;  // Past an icon.
  float title_width = 0;
  std::string tag;  // At the right of the title: an op's scope, a group's parameters, an input's shape.
  std::string note;
  std::vector<Chip> chips;
  bool stacked = false;
  bool backward = false;
  int family = record::kNone;                        // Of an op.
  std::array<float, record::kFamilyCount> shares{};  // Of a group's ops.
};

// Each is made when it is first asked for, which has to be within a frame.
class Faces {
 public:
  explicit Faces(std::shared_ptr<const layout::Hierarchy> tree) : tree_(std::move(tree)) {}

  const Face& operator[](int node);

 private:
  std::shared_ptr<const layout::Hierarchy> tree_;
  std::unordered_map<int, Face> faces_;
};

// "32×10", with the dtype after it unless that is f32.
std::string BriefType(const record::Value& value);
// "4.67K".
std::string BriefCount(int64_t count);
// "1 op", "1,204 ops".
std::string CountOf(int64_t count, std::string_view noun);

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_GRAPH_FACE_H_
