#include "viz/guard/statistics.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "gtest/gtest.h"
#include "nnc/core/threads.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc::guard {
namespace {

using test::kInf;
using test::kNan;

using TensorStatistics = test::EveryMode;
INSTANTIATE_TEST_SUITE_P(, TensorStatistics, ::testing::Values(test::Mode{Device::Cpu()}, test::Mode{Device::Cuda()}),
                         ::testing::PrintToStringParamName());

// Against the definition, in long doubles.
void ExpectRight(const Tensor& tensor) {
  std::vector<double> elements = tensor.To(Device::Cpu()).ToVector<double>();
  const record::Statistics got = StatisticsOf(tensor);
  EXPECT_EQ(got.count, std::ssize(elements));
  EXPECT_EQ(got.zeros, std::ranges::count(elements, 0.0));
  EXPECT_EQ(got.nans, std::erase_if(elements, [](double x) { return std::isnan(x); }));
  EXPECT_EQ(got.infinities, std::erase_if(elements, [](double x) { return std::isinf(x); }));
  if (elements.empty()) elements = {0};
  EXPECT_EQ(got.min, std::ranges::min(elements));
  EXPECT_EQ(got.max, std::ranges::max(elements));
  long double mean = 0;
  long double variance = 0;
  for (const double x : elements) mean += x;
  mean /= elements.size();
  for (const double x : elements) variance += (x - mean) * (x - mean) / elements.size();
  const auto deviation = static_cast<double>(std::sqrt(variance));
  const double rounding = 1e-14 * std::abs(got.max);
  EXPECT_NEAR(got.mean, static_cast<double>(mean), 1e-5 * deviation + rounding);
  EXPECT_NEAR(got.deviation, deviation, 1e-5 * deviation + rounding);
}

template <typename T = float>
std::vector<T> Normal(int count, double mean, double deviation) {
  std::mt19937 random(count);
  std::vector<T> elements(count);
  for (T& x : elements) x = static_cast<T>(mean + deviation * std::normal_distribution()(random));
  return elements;
}

template <typename T>
Tensor Vector(const std::vector<T>& elements) {
  return FromData(elements, {std::ssize(elements)});
}

TEST_P(TensorStatistics, AreRightAtEverySizeAndScale) {
  for (const int count : {0, 1, 17, 4099}) {
    for (const auto& [mean, deviation] :
         {std::pair(0.0, 1.0), {1e4, 1e-2}, {0.1, 0.0}, {0.0, 1e-30}, {0.0, 1e-42}, {0.0, 1e37}}) {
      SCOPED_TRACE(::testing::Message() << count << " of " << mean << " +- " << deviation);
      ExpectRight(Vector(Normal(count, mean, deviation)));
    }
  }
  ExpectRight(Vector(Normal<double>(4099, 0, 1e307)));
  ExpectRight(Vector(Normal<double>(4099, 0, 1e-300)));
  std::vector<float> after_outlier = Normal(4099, 0, 1);
  after_outlier[0] = 1e6;
  ExpectRight(Vector(after_outlier));
}

TEST_P(TensorStatistics, LeaveOutWhatIsNotFinite) {
  std::vector<float> elements = Normal(4099, 5, 1);
  for (size_t i = 0; i < elements.size(); i += 3) elements[i] = std::array{-kInf, 0.0, kNan, kInf, -0.0}[i % 5];
  ExpectRight(Vector(elements));
  ExpectRight(Vector(std::vector<float>(17, kNan)));
}

TEST_P(TensorStatistics, TakeAnyDTypeAndView) {
  const Tensor x = Vector(Normal(4099, 3, 2));
  for (const DType dtype : kAllDTypes) ExpectRight(x.To(Device::Cpu()).To(dtype).To(device()));
  ExpectRight(x.Narrow(0, 3, 4096).View({64, 64}).Transpose());
  ExpectRight(x.Slice(0, 1, 35, 2));
}

TEST_P(TensorStatistics, AreTheSameForAnyThreadCount) {
  const Tensor x = Vector(Normal(70'001, 1, 1));
  ExpectRight(x);
  const int threads = ThreadCount();
  SetThreadCount(1);
  const record::Statistics alone = StatisticsOf(x);
  SetThreadCount(3);
  EXPECT_EQ(StatisticsOf(x).mean, alone.mean);
  EXPECT_EQ(StatisticsOf(x).deviation, alone.deviation);
  SetThreadCount(threads);
}

TEST_P(TensorStatistics, HistogramHasEvenBinsOfTheFiniteElements) {
  const auto histogram = [](const std::vector<double>& elements) {
    return HistogramOf(Vector(elements), StatisticsOf(Vector(elements)), 4);
  };
  using Counts = std::vector<int64_t>;
  EXPECT_EQ(histogram({0, 0.9, 1, 3, 4, kNan, -kInf}), (Counts{2, 1, 0, 2}));
  EXPECT_EQ(histogram({-1.7e308, 1e300, 1.7e308, kInf, kInf, kInf, kInf}), (Counts{1, 0, 1, 1}));
  EXPECT_EQ(histogram({2, 2, kInf}), Counts{2});
  EXPECT_EQ(histogram({kNan}), Counts{});
}

}  // namespace
}  // namespace nnc::guard
