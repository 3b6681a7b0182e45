#include "nnc/ops/window.h"

#include "nnc/ops/definition.h"

// Formulas here broadcast over [tap row, tap column, phase row, phase column, N, C, H, W], or the last few of these.

namespace nnc::internal {
namespace {

constexpr int64_t kMaxUnrolledTaps = 16;
constexpr int kTapAxis = 0;
constexpr int kPhaseAxis = 2;
constexpr int kImageAxis = 6;

// start + step * the index along one axis.
Expr Ramp(int axis, int64_t count, int64_t start = 0, int64_t step = 1) {
  Layout layout{Dims::Filled(kMaxRank - axis, 1), Dims::Filled(kMaxRank - axis, 0), start};
  layout.shape[0] = count;
  layout.strides[0] = step;
  return Offsets(layout);
}

int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace

Tap::Tap(const Window& window, std::array<int64_t, 2> first, std::array<int64_t, 2> count)
    : window_(window), first_(first), count_(count), is_unrolled_(count[0] * count[1] == 1) {
  const auto require = [&](const Expr& condition) {
    inside_ = is_masked_ ? inside_ & condition : condition;
    is_masked_ = true;
  };
  for (const int i : {0, 1}) {
    const Slide& slide = window[i];
    index_.push_back(is_unrolled_ ? Expr(first[i]) : Ramp(kTapAxis + i, count[i]));
    const Expr position = Ramp(kImageAxis + i, slide.output, -slide.padding, slide.stride) + index_[i];
    if (first[i] < slide.padding) require(position >= 0);
    if (slide.size - (first[i] + count[i]) < slide.overhang()) require(position < Size(slide.input));
  }
}

std::vector<Tap> Tap::Of(const Window& window) {
  if (window[0].size * window[1].size > kMaxUnrolledTaps)
    return {Tap(window, {0, 0}, {window[0].size, window[1].size})};
  std::vector<Tap> taps;
  for (int64_t row = 0; row < window[0].size; ++row) {
    for (int64_t column = 0; column < window[1].size; ++column) taps.push_back(Tap(window, {row, column}, {1, 1}));
  }
  return taps;
}

Expr Tap::Load(const Array& image) const {
  Layout layout = image.layout;
  for (const int i : {0, 1}) {
    layout.offset += (first_[i] - window_[i].padding) * layout.strides[2 + i];
    layout.shape[2 + i] = window_[i].output;
    layout.strides[2 + i] *= window_[i].stride;
  }
  if (!is_unrolled_) {
    while (layout.rank() < kMaxRank) layout = layout.Unsqueeze(0);
    for (const int i : {0, 1}) {
      layout.shape[kTapAxis + i] = count_[i];
      layout.strides[kTapAxis + i] = image.layout.strides[2 + i];
    }
  }
  return LoadIf(image.View(layout), inside_);
}

Expr ReduceTaps(Lowering& l, Reduction reduction, const Expr& value) {
  Array total = l.Reduce(reduction, value, {kTapAxis, kTapAxis + 1});
  while (total.layout.rank() > 4 && total.shape()[0] == 1) total.layout = total.layout.Select(0, 0);
  return total;
}

Expr SumOverTaps(Lowering& l, const Window& window, const std::function<Expr(const Tap&)>& term) {
  const std::vector<Tap> taps = Tap::Of(window);
  Expr sum = term(taps[0]);
  if (!taps[0].is_unrolled()) return ReduceTaps(l, Reduction::kSum, sum);
  for (size_t i = 1; i < taps.size(); ++i) sum = sum + term(taps[i]);
  return sum;
}

// With an input position written as block * stride + phase, the windows that hold it are a fixed run around its block.
// So this is another sliding window, over the output, and needs neither division nor a computed address.
void SumOverCoveringWindows(Lowering& l, const Window& window, const CoveringTerm& term) {
  const TensorType& type = l.result_type(0);
  Window sources;
  Dims padded = type.shape();
  for (const int i : {0, 1}) {
    const Slide& slide = window[i];
    const int64_t before = (slide.size - 1 - slide.padding) / slide.stride;
    const int64_t after = (slide.stride - 1 + slide.padding) / slide.stride;
    sources[i] = {.input = slide.output,
                  .output = DivideUp(slide.input, slide.stride),
                  .size = before + 1 + after,
                  .stride = 1,
                  .padding = before};
    padded[2 + i] = sources[i].output * slide.stride;
  }

  const Expr sum = SumOverTaps(l, sources, [&](const Tap& source) {
    std::vector<Expr> place;
    Expr covers = true;
    for (const int i : {0, 1}) {
      const Slide& slide = window[i];
      const Expr phase = Ramp(kPhaseAxis + i, slide.stride, slide.padding + (sources[i].padding * slide.stride));
      place.push_back(phase - source.index(i) * slide.stride);
      if (sources[i].size * slide.stride != slide.size) covers = covers & (place[i] >= 0) & (place[i] < slide.size);
    }
    return Where(covers, term(source, place[0], place[1]), 0);
  });

  const Layout whole = LayoutLike(type, padded);
  const Dims& strides = whole.strides;
  const Layout blocks = {
      {window[0].stride, window[1].stride, padded[0], padded[1], sources[0].output, sources[1].output},
      {strides[2], strides[3], strides[0], strides[1], strides[2] * window[0].stride, strides[3] * window[1].stride}};
  if (padded == type.shape()) {
    l.SetResult(0, sum, blocks);
  } else {
    l.SetResult(0, l.Store(sum, type.dtype, blocks).View({type.shape(), strides}));
  }
}

}  // namespace nnc::internal
