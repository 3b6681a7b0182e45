#include "viz/viewer/icons.h"

#include <cmath>
#include <initializer_list>
#include <numbers>

#include "viz/viewer/text.h"

namespace nnc::viewer {
namespace {

// Draws on a grid of 16 by 16.
class Pen {
 public:
  using Points = std::initializer_list<ImVec2>;

  Pen(ImDrawList* list, ImVec2 center, Color color, float size)
      : list_(list), center_(std::round(center.x), std::round(center.y)), color_(color), unit_(size / 16) {}

  void Line(Points points, ImDrawFlags flags = 0) const {
    Trace(points);
    list_->PathStroke(color_, flags, thickness());
  }
  void Loop(Points points) const { Line(points, ImDrawFlags_Closed); }
  // Clockwise.
  void Fill(Points points) const {
    Trace(points);
    list_->PathFillConvex(color_);
  }
  void Box(ImVec2 min, ImVec2 max) const { list_->AddRectFilled(At(min), At(max), color_); }
  void Dot(ImVec2 at, float radius) const { list_->AddCircleFilled(At(at), radius * unit_, color_, 16); }
  void Ring(ImVec2 at, float radius) const { list_->AddCircle(At(at), radius * unit_ + 0.5f, color_, 24, thickness()); }
  // The angles are in half turns, clockwise from the right.
  void Arc(ImVec2 at, float radius, float from, float to, bool filled = false) const {
    list_->PathArcTo(At(at), radius * unit_, from * std::numbers::pi_v<float>, to * std::numbers::pi_v<float>, 12);
    filled ? list_->PathFillConvex(color_) : list_->PathStroke(color_, 0, thickness());
  }

 private:
  float thickness() const { return 1.25f * std::sqrt(unit_); }
  ImVec2 At(ImVec2 point) const { return {center_.x + (point.x - 8) * unit_, center_.y + (point.y - 8) * unit_}; }
  void Trace(Points points) const {
    for (const ImVec2 point : points) list_->PathLineTo(At(point));
  }

  ImDrawList* list_;
  ImVec2 center_;
  Color color_;
  float unit_;
};

}  // namespace

void DrawIcon(ImDrawList* list, Icon icon, ImVec2 center, Color color, float size) {
  const Pen pen(list, center, color, size);
  switch (icon) {
    case Icon::kNone:
      return;
    case Icon::kLeft:
      return pen.Line({{10, 4}, {6, 8}, {10, 12}});
    case Icon::kRight:
      return pen.Line({{6, 4}, {10, 8}, {6, 12}});
    case Icon::kUp:
      return pen.Line({{4, 10}, {8, 6}, {12, 10}});
    case Icon::kDown:
      return pen.Line({{4, 6}, {8, 10}, {12, 6}});
    case Icon::kPlay:
      return pen.Fill({{4, 2.5}, {13, 8}, {4, 13.5}});
    case Icon::kPause:
      pen.Box({4, 3}, {7, 13});
      return pen.Box({9, 3}, {12, 13});
    case Icon::kStep:
      pen.Fill({{3, 3}, {10, 8}, {3, 13}});
      return pen.Box({11, 3}, {13, 13});
    case Icon::kEnd:
      pen.Line({{2, 7.5}, {10, 7.5}});
      pen.Line({{6.5, 4}, {10, 7.5}, {6.5, 11}});
      return pen.Line({{13.5, 3}, {13.5, 12}});
    case Icon::kClose:
      pen.Line({{4, 4}, {12, 12}});
      return pen.Line({{12, 4}, {4, 12}});
    case Icon::kPlus:
      pen.Line({{8.5, 4}, {8.5, 13}});
      [[fallthrough]];
    case Icon::kMinus:
      return pen.Line({{4, 8.5}, {13, 8.5}});
    case Icon::kCheck:
      return pen.Line({{3, 8.5}, {6.5, 12}, {13, 4.5}});
    case Icon::kSearch:
      pen.Ring({7, 7}, 4.25);
      return pen.Line({{10, 10}, {14, 14}});
    case Icon::kEye:
      pen.Arc({8, 11}, 7.3, 1.135, 1.865);
      pen.Arc({8, 5}, 7.3, 0.135, 0.865);
      return pen.Dot({8, 8}, 2);
    case Icon::kFit:
      pen.Line({{2.5, 6}, {2.5, 2.5}, {6, 2.5}});
      pen.Line({{10, 2.5}, {13.5, 2.5}, {13.5, 6}});
      pen.Line({{13.5, 10}, {13.5, 13.5}, {10, 13.5}});
      return pen.Line({{6, 13.5}, {2.5, 13.5}, {2.5, 10}});
    case Icon::kCopy:
      pen.Loop({{5.5, 5.5}, {13.5, 5.5}, {13.5, 13.5}, {5.5, 13.5}});
      return pen.Line({{2.5, 11}, {2.5, 2.5}, {11, 2.5}});
    case Icon::kExternal:
      pen.Line({{7, 3.5}, {2.5, 3.5}, {2.5, 13.5}, {12.5, 13.5}, {12.5, 9}});
      pen.Line({{9.5, 2.5}, {13.5, 2.5}, {13.5, 6.5}});
      return pen.Line({{13.5, 2.5}, {7.5, 8.5}});
    case Icon::kFile:
      pen.Loop({{3.5, 1.5}, {9.5, 1.5}, {12.5, 4.5}, {12.5, 14.5}, {3.5, 14.5}});
      pen.Line({{6, 8.5}, {10, 8.5}});
      return pen.Line({{6, 11.5}, {10, 11.5}});
    case Icon::kFolder:
      return pen.Loop({{1.5, 3.5}, {6, 3.5}, {8, 5.5}, {14.5, 5.5}, {14.5, 13.5}, {1.5, 13.5}});
    case Icon::kWarning:
      pen.Loop({{8, 2.2}, {14.3, 13.5}, {1.7, 13.5}});
      pen.Line({{8, 6}, {8, 9.6}});
      return pen.Dot({8, 11.4}, 0.8);
    case Icon::kFailure:
      pen.Ring({8, 8}, 6);
      pen.Line({{5.6, 5.6}, {10.4, 10.4}});
      return pen.Line({{10.4, 5.6}, {5.6, 10.4}});
    case Icon::kGraph:
      pen.Ring({4, 3.5}, 1.75);
      pen.Ring({12, 3.5}, 1.75);
      pen.Ring({8, 12.5}, 1.75);
      pen.Line({{4.8, 5.3}, {7.2, 10.7}});
      return pen.Line({{11.2, 5.3}, {8.8, 10.7}});
    case Icon::kChart:
      pen.Line({{2.5, 2}, {2.5, 13.5}, {14, 13.5}});
      return pen.Line({{5, 4}, {7.5, 9}, {10, 7.5}, {13.5, 11}});
    case Icon::kClock:
      pen.Ring({8, 8}, 6);
      return pen.Line({{8, 4.5}, {8, 8.3}, {10.6, 9.8}});
    case Icon::kLayers:
      pen.Loop({{8, 2.5}, {14, 6}, {8, 9.5}, {2, 6}});
      return pen.Line({{2, 10}, {8, 13.5}, {14, 10}});
    case Icon::kDiff:
      pen.Line({{8.5, 2}, {8.5, 9}});
      pen.Line({{5, 5.5}, {12, 5.5}});
      return pen.Line({{5, 12.5}, {12, 12.5}});
    case Icon::kGradient:
      return pen.Loop({{3, 3.5}, {13, 3.5}, {8, 13}});
    case Icon::kTheme:
      pen.Ring({8, 8}, 5.5);
      return pen.Arc({8, 8}, 5.5, -0.5, 0.5, true);
    case Icon::kHelp:
      pen.Ring({8, 8}, 6.25);
      pen.Arc({8, 6.5}, 1.9, 1, 2.35);
      pen.Line({{8.9, 8.2}, {8, 8.7}, {8, 9.6}});
      return pen.Dot({8, 11.4}, 0.8);
    case Icon::kMenu:
      for (const float y : {4.5f, 8.5f, 12.5f}) pen.Line({{3, y}, {13, y}});
      return;
    case Icon::kDot:
      return pen.Dot({8, 8}, 3.5);
  }
}

void ShowIcon(Icon icon, Color color) {
  const ImVec2 at = AddLineItem(kLineHeight);
  DrawIcon(ImGui::GetWindowDrawList(), icon, {at.x + kLineHeight / 2, at.y + kLineHeight / 2},
           color == 0 ? CurrentTheme().secondary : color);
}

}  // namespace nnc::viewer
