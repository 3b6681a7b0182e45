// Shapes, and the strided maps from an index to a place in a flat buffer. Strides and offsets count elements.

#ifndef NNC_CORE_LAYOUT_H_
#define NNC_CORE_LAYOUT_H_

#include <cstdint>
#include <optional>
#include <string>

#include "nnc/core/dtype.h"
#include "nnc/core/inline_vector.h"

namespace nnc {

inline constexpr int kMaxRank = 8;
// Keeps every count of bytes, and the sum of a few, far from overflowing.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

// Sizes, strides or axes.
using Dims = InlineVector<int64_t, kMaxRank>;

// "[2, 3]".
std::string ToString(const Dims& dims);
// "f32[2, 3]".
std::string ToString(DType dtype, const Dims& shape);

// Fails if a size is negative or there are more than kMaxElements.
void CheckShape(const Dims& shape);

inline int64_t ElementCount(const Dims& shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

// NumPy's rule. Fails if the shapes do not fit.
Dims BroadcastShapes(const Dims& a, const Dims& b);

// Counts a negative axis from the end; fails if out of range. Rank 0 accepts 0 and -1, as in PyTorch.
int NormalizeAxis(int64_t axis, int rank);

struct Layout {
  // Row-major. Fails as CheckShape does.
  static Layout Contiguous(const Dims& shape);
  // Without gaps, with the axes lying in memory in `order`, outermost first.
  static Layout Dense(const Dims& shape, const Dims& order);
  // For a shape [N, C, ...], with C innermost.
  static Layout ChannelsLast(const Dims& shape);

  int rank() const { return shape.size(); }
  int64_t count() const { return ElementCount(shape); }
  // The distance from the first element to just past the last.
  int64_t span() const;

  // The axes as they lie in memory, outermost first. Axes of size 1 or stride 0 keep their place.
  Dims order() const;
  bool is_contiguous() const;
  // Some permutation of it is contiguous.
  bool is_dense() const;
  // Some element stands at several indices because of a stride of 0.
  bool is_broadcast() const;
  // False only if every index certainly has an element of its own.
  bool may_overlap() const;

  // The views below take axes and ranges that the caller has checked.
  Layout Permute(const Dims& axes) const;
  Layout Slice(int axis, int64_t begin, int64_t size, int64_t step = 1) const;
  Layout Select(int axis, int64_t index) const;
  Layout Unsqueeze(int axis) const;
  // Fails if the shape does not broadcast to `target`.
  Layout Expand(const Dims& target) const;
  // Nothing if the strides cannot express it, so that a copy is needed.
  std::optional<Layout> Reshape(const Dims& target) const;

  friend bool operator==(const Layout&, const Layout&) = default;

  Dims shape;
  Dims strides;
  int64_t offset = 0;
};

// Whether both put every index at the same place. Unlike ==, ignores the strides of axes of size 1.
bool SameElements(const Layout& a, const Layout& b);

}  // namespace nnc

#endif  // NNC_CORE_LAYOUT_H_
