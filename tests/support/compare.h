// Checks of tensors and errors.
//
//   EXPECT_TRUE(Near(Log(x), {2.944439}));
//   EXPECT_THAT(ErrorOf([&] { Matmul(a, b); }), HasSubstr("inner dimensions differ"));

#ifndef TESTS_SUPPORT_COMPARE_H_
#define TESTS_SUPPORT_COMPARE_H_

#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "nnc/dynamic/tensor.h"

namespace nnc::test {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kTolerance = 1e-5;

// Whether |got - want| <= tolerance * max(1, |want|) for each element, in row-major order. NaN and the infinities must
// stand exactly where `want` has them.
::testing::AssertionResult Near(const std::vector<double>& got, const std::vector<double>& want,
                                double tolerance = kTolerance);
::testing::AssertionResult Near(const Tensor& got, const std::vector<double>& want, double tolerance = kTolerance);
// The dtypes and shapes must be equal too, and integers exactly so. A NaN in `want` fails, unless `nan_is_wanted`: two
// computations that both went wrong do not agree.
::testing::AssertionResult Agree(const Tensor& got, const Tensor& want, double tolerance = kTolerance,
                                 bool nan_is_wanted = false);

// With no tolerance, after `want` has been rounded to the dtype.
::testing::AssertionResult Exactly(const Tensor& got, const std::vector<double>& want);

// The message of the nnc::Error that `body` throws, at once or when the default device is next waited for. Fails the
// test if there is none.
std::string ErrorOf(const std::function<void()>& body);

}  // namespace nnc::test

#endif  // TESTS_SUPPORT_COMPARE_H_
