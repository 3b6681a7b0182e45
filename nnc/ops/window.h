// Windows that slide over images [N, C, H, W], for lowering pools and their gradients. Private to this package.

#ifndef NNC_OPS_WINDOW_H_
#define NNC_OPS_WINDOW_H_

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "nnc/command/lowering.h"

namespace nnc::internal {

// Along one axis, tap t of window w is the input at w * stride + t - padding.
struct Slide {
  // How far the last window reaches beyond the input.
  int64_t overhang() const { return ((output - 1) * stride) + size - padding - input; }

  int64_t input;
  int64_t output;
  int64_t size;
  int64_t stride;
  int64_t padding;
};

// For height and width.
using Window = std::array<Slide, 2>;

// One place in the window or, if the window is too large to unroll, all of them along two leading axes.
class Tap {
 public:
  // A small window is unrolled so that its kernel is a map, which fuses with its neighbours.
  static std::vector<Tap> Of(const Window& window);

  bool is_unrolled() const { return is_unrolled_; }
  // Where it stands in the window.
  const command::Expr& index(int axis) const { return index_[axis]; }
  // Whether it falls within the input, for each window.
  const command::Expr& inside() const { return inside_; }
  // What it sees of `image` from each window; 0 outside. The load is masked only if it has to be.
  command::Expr Load(const command::Array& image) const;

 private:
  // For the taps from `first` on, `count` of them along each axis.
  Tap(const Window& window, std::array<int64_t, 2> first, std::array<int64_t, 2> count);

  Window window_;
  std::array<int64_t, 2> first_;
  std::array<int64_t, 2> count_;
  bool is_unrolled_;
  std::vector<command::Expr> index_;
  command::Expr inside_ = true;
  bool is_masked_ = false;
};

// Reduces a formula of a tap that is not unrolled, and drops the taps' axes.
command::Expr ReduceTaps(command::Lowering& l, command::Reduction reduction, const command::Expr& value);

// For each window, the sum of term(tap).
command::Expr SumOverTaps(command::Lowering& l, const Window& window,
                          const std::function<command::Expr(const Tap&)>& term);

// Sets result 0, which has the input's shape. Each of its elements is the sum of term(source, row, column) over the
// windows that hold it: `source` loads from arrays of the output's shape, and the element is at (row, column) in that
// window.
using CoveringTerm =
    std::function<command::Expr(const Tap& source, const command::Expr& row, const command::Expr& column)>;
void SumOverCoveringWindows(command::Lowering& l, const Window& window, const CoveringTerm& term);

}  // namespace nnc::internal

#endif  // NNC_OPS_WINDOW_H_
