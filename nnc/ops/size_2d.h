// A size, stride or padding in an image: 3 for both axes, or {3, 1} for height and width.

#ifndef NNC_OPS_SIZE_2D_H_
#define NNC_OPS_SIZE_2D_H_

#include <cstdint>

namespace nnc {

struct Size2d {
  constexpr Size2d(int64_t both) : height(both), width(both) {}
  constexpr Size2d(int64_t height, int64_t width) : height(height), width(width) {}

  friend bool operator==(const Size2d&, const Size2d&) = default;

  int64_t height;
  int64_t width;
};

}  // namespace nnc

#endif  // NNC_OPS_SIZE_2D_H_
