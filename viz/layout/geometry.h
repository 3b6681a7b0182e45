// Points and boxes, with y growing downward.

#ifndef VIZ_LAYOUT_GEOMETRY_H_
#define VIZ_LAYOUT_GEOMETRY_H_

#include <algorithm>

namespace nnc::layout {

struct Point {
  friend Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y}; }
  friend Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y}; }
  friend Point operator*(Point a, float factor) { return {a.x * factor, a.y * factor}; }
  friend bool operator==(const Point&, const Point&) = default;

  float x = 0;
  float y = 0;
};

inline Point Between(Point a, Point b, float t) { return a + (b - a) * t; }

struct Box {
  float width() const { return max.x - min.x; }
  float height() const { return max.y - min.y; }
  Point size() const { return max - min; }
  Point center() const { return Between(min, max, 0.5f); }

  Box Moved(Point by) const { return {min + by, max + by}; }
  Box Grown(float by) const { return {min - Point{by, by}, max + Point{by, by}}; }
  Box With(const Box& other) const {
    return {{std::min(min.x, other.min.x), std::min(min.y, other.min.y)},
            {std::max(max.x, other.max.x), std::max(max.y, other.max.y)}};
  }
  bool Holds(Point p) const { return min.x <= p.x && p.x <= max.x && min.y <= p.y && p.y <= max.y; }
  bool Holds(const Box& other) const { return Holds(other.min) && Holds(other.max); }
  bool Meets(const Box& other) const {
    return min.x <= other.max.x && other.min.x <= max.x && min.y <= other.max.y && other.min.y <= max.y;
  }

  friend bool operator==(const Box&, const Box&) = default;

  Point min;
  Point max;
};

// The largest scale, up to 1, at which `size` fits in `room`.
inline float ScaleToFit(Point size, Point room) { return std::min({1.0f, room.x / size.x, room.y / size.y}); }

}  // namespace nnc::layout

#endif  // VIZ_LAYOUT_GEOMETRY_H_
