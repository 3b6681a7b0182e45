#include "viz/guard/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "nnc/command/lowering.h"
#include "nnc/dynamic/apply.h"
#include "nnc/dynamic/autograd.h"
#include "viz/guard/host_statistics.h"

namespace nnc::guard {
namespace {

using command::Expr;
using command::Inference;
using command::Lowering;
using command::Reduction;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kFigures = 7;

// The fields of Statistics after `count`, of a flat array. Sums are of the elements over the largest, so that none
// overflows.
void LowerStatistics(Lowering& l) {
  const Expr x = Cast(l.Input(0), kFloat64);
  const auto sum = [&](const Expr& terms) { return Cast(l.Reduce(Reduction::kSum, terms, {0}), kFloat64); };
  const Expr is_finite = Abs(x) < kInfinity;
  const Expr finite = sum(is_finite);
  const Expr min = Where(finite > 0, l.Reduce(Reduction::kMin, Where(is_finite, x, kInfinity), {0}), 0);
  const Expr max = Where(finite > 0, l.Reduce(Reduction::kMax, Where(is_finite, x, -kInfinity), {0}), 0);
  const Expr scale = l.Store(Max(Max(Abs(min), Abs(max)), std::numeric_limits<double>::min()));
  const Expr mean = l.Store(sum(Where(is_finite, x / scale, 0)) / Max(finite, 1));
  const Expr distance = Where(is_finite, x / scale - mean, 0);
  const Expr deviation = Sqrt(sum(distance * distance) / Max(finite, 1));
  const std::array<Expr, kFigures> figures = {sum(x == 0), sum(IsNan(x)), sum(Abs(x) == kInfinity), min,
                                              max,         mean * scale,  deviation * scale};
  Expr all = figures[0];
  for (int i = 1; i < kFigures; ++i) all = Where(command::Iota({kFigures}, 0) == i, figures[i], all);
  l.SetResult(0, all);
}

constexpr command::OpDef kStatistics = {
    .name = "statistics",
    .infer = [](Inference& inference) { inference.AddResult(kFloat64, Layout::Contiguous({kFigures})); },
    .lower = LowerStatistics,
};

// Halves keep the range of any doubles finite.
template <typename Real>
Real PlaceBetween(const Real& x, const Real& min, const Real& max) {
  return (x / 2 - min / 2) / (max / 2 - min / 2);
}

// Of a column, its min and its max.
void LowerHistogram(Lowering& l) {
  const int64_t bins = l.attributes()[0];
  const Expr x = Cast(l.Input(0), kFloat64);
  const Expr bin = Min(Floor(PlaceBetween(x, l.Input(1), l.Input(2)) * bins), bins - 1);
  const Expr chosen = l.Store(Cast(Where(Abs(x) < kInfinity, bin, -1), kInt32));
  l.SetResult(0, l.Reduce(Reduction::kSum, chosen == command::Iota({1, bins}, 1), {0}));
}

constexpr command::OpDef kHistogram = {
    .name = "histogram",
    .infer =
        [](Inference& inference) { inference.AddResult(kInt64, Layout::Contiguous({1, inference.attributes()[0]})); },
    .lower = LowerHistogram,
    .attribute_names = "bins",
};

// The elements as they lie in memory.
Tensor Flat(const Tensor& tensor) {
  const Tensor dense = tensor.layout().is_dense() ? tensor : tensor.Contiguous();
  return dense.AsStrided({{dense.count()}, {1}, dense.layout().offset});
}

// Calls `visit` with the elements of a tensor on the host, as a span of their own type.
template <typename Visit>
auto OnHost(const Tensor& tensor, Visit visit) {
  const Tensor flat = Flat(tensor).To(ComputeType(tensor.dtype()));
  const auto as = [&]<typename T>(T /*zero*/) {
    return visit(std::span(static_cast<const T*>(flat.data<void>()), flat.count()));
  };
  switch (flat.dtype()) {
    case kFloat32:
      return as(float{});
    case kFloat64:
      return as(double{});
    case kInt32:
      return as(int32_t{});
    case kInt64:
      return as(int64_t{});
    default:
      return as(uint8_t{});
  }
}

}  // namespace

record::Statistics StatisticsOf(const Tensor& tensor) {
  if (tensor.count() == 0) return {};
  const NoGrad no_grad;
  if (tensor.device().is_host()) return OnHost(tensor, [](auto elements) { return HostStatistics(elements); });
  const std::vector<double> figures = Apply(kStatistics, {Flat(tensor)}).ToVector<double>();
  const auto count = [&](int i) { return static_cast<int64_t>(figures[i]); };
  return {tensor.count(), count(0), count(1), count(2), figures[3], figures[4], figures[5], figures[6]};
}

std::vector<int64_t> HistogramOf(const Tensor& tensor, const record::Statistics& statistics, int bins) {
  NNC_CHECK(bins > 0);
  const int64_t finite = statistics.count - statistics.nans - statistics.infinities;
  if (finite == 0) return {};
  const double min = statistics.min;
  const double max = statistics.max;
  if (min / 2 == max / 2) return {finite};
  const NoGrad no_grad;
  if (!tensor.device().is_host()) {
    return Apply(kHistogram, {Flat(tensor).Unsqueeze(1), min, max}, {bins}).ToVector<int64_t>();
  }
  return OnHost(tensor, [&](auto elements) {
    std::vector<int64_t> counts(bins);
    for (const double x : elements) {
      if (x >= min && x <= max) ++counts[std::min(static_cast<int>(PlaceBetween(x, min, max) * bins), bins - 1)];
    }
    return counts;
  });
}

}  // namespace nnc::guard
