#include "tests/support/compare.h"

#include <algorithm>
#include <cmath>

#include "nnc/dynamic/basic_ops.h"

namespace nnc::test {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;
using ::testing::AssertionSuccess;

namespace {

bool IsNear(double got, double want, double tolerance) {
  if (std::isnan(want)) return std::isnan(got);
  if (std::isinf(want)) return got == want;
  return std::abs(got - want) <= tolerance * std::max(1.0, std::abs(want));
}

}  // namespace

AssertionResult Near(const std::vector<double>& got, const std::vector<double>& want, double tolerance) {
  if (got.size() != want.size()) return AssertionFailure() << "got " << got.size() << " elements, want " << want.size();
  for (size_t i = 0; i < got.size(); ++i) {
    if (!IsNear(got[i], want[i], tolerance)) {
      return AssertionFailure() << "element " << i << " of " << got.size() << " is " << got[i] << ", want " << want[i];
    }
  }
  return AssertionSuccess();
}

AssertionResult Near(const Tensor& got, const std::vector<double>& want, double tolerance) {
  if (!got.defined()) return AssertionFailure() << "the tensor is undefined";
  AssertionResult result = Near(got.ToVector<double>(), want, tolerance);
  return result ? result : result << "\n" << got;
}

AssertionResult Agree(const Tensor& got, const Tensor& want, double tolerance, bool nan_is_wanted) {
  if (!got.defined() || !want.defined()) return AssertionFailure() << "a tensor is undefined";
  if (got.dtype() != want.dtype() || got.shape() != want.shape()) {
    return AssertionFailure() << "got " << ToString(got.dtype(), got.shape()) << ", want "
                              << ToString(want.dtype(), want.shape());
  }
  if (!IsFloat(want.dtype())) {
    if (got.ToVector<int64_t>() == want.ToVector<int64_t>()) return AssertionSuccess();
    return AssertionFailure() << "got " << got << "\nwant " << want;
  }
  const std::vector<double> values = want.ToVector<double>();
  if (!nan_is_wanted && std::ranges::any_of(values, [](double value) { return std::isnan(value); })) {
    return AssertionFailure() << "the wanted tensor holds NaN: " << want;
  }
  return Near(got, values, tolerance);
}

AssertionResult Exactly(const Tensor& got, const std::vector<double>& want) {
  std::vector<double> rounded = want;
  if (got.defined() && IsFloat(got.dtype())) {
    for (double& value : rounded) value = Number(value).To(got.dtype()).AsDouble();
  }
  return Near(got, rounded, 0);
}

std::string ErrorOf(const std::function<void()>& body) {
  try {
    body();
    Zeros({}).Item();
  } catch (const Error& error) {
    return error.what();
  }
  ADD_FAILURE() << "no error was thrown";
  return "";
}

}  // namespace nnc::test
