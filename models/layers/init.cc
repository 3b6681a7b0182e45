#include "models/layers/init.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "nnc/core/provenance.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/arithmetic.h"
#include "nnc/ops/assembly.h"
#include "nnc/ops/comparison.h"
#include "nnc/ops/matmul.h"
#include "nnc/ops/random.h"
#include "nnc/ops/reduction.h"

namespace nnc::init {
namespace {

// At least 1, so that an empty weight needs no case of its own.
double FanOf(const Operand& weight, Fan fan) {
  const CallSite site(weight.where());
  if (weight.rank() < 2) Fail("init: fans need a weight [out, in, ...], not " + ToString(weight.shape()));
  Dims others = weight.shape();
  others.erase(fan == Fan::kIn ? 0 : 1);
  return static_cast<double>(std::max<int64_t>(ElementCount(others), 1));
}

double XavierStd(const Operand& weight, double gain) {
  return gain * std::sqrt(2 / (FanOf(weight, Fan::kIn) + FanOf(weight, Fan::kOut)));
}

double KaimingStd(const Operand& weight, const KaimingOptions& options) {
  return std::sqrt(2 / ((1 + options.negative_slope * options.negative_slope) * FanOf(weight, options.fan)));
}

void UniformWithStd(const Operand& tensor, double std) {
  Uniform(tensor, -std::numbers::sqrt3 * std, std::numbers::sqrt3 * std);
}

// Gram-Schmidt by halves, so that the work is in matrix products. This is the Q of PyTorch's QR decomposition.
Tensor Orthonormalized(const Tensor& rows) {
  const int64_t count = rows.size(0);
  if (count == 1) return rows / VectorNorm(rows);
  const Tensor first = Orthonormalized(rows.Narrow(0, 0, count / 2));
  Tensor rest = rows.Slice(0, count / 2, count);
  // The second round removes what rounding has left.
  for (int round = 0; round < 2; ++round) rest = rest - Matmul(Matmul(rest, first.Transpose()), first);
  return Cat({first, Orthonormalized(rest)});
}

}  // namespace

void Constant(const Operand& tensor, double value) {
  const NoGrad no_grad;
  tensor.Fill(value, tensor.where());
}

void Uniform(const Operand& tensor, double low, double high) {
  const NoGrad no_grad;
  FillUniform(tensor, low, high);
}

void Normal(const Operand& tensor, double mean, double std) {
  const NoGrad no_grad;
  FillNormal(tensor, mean, std);
}

void XavierUniform(const Operand& weight, double gain) { UniformWithStd(weight, XavierStd(weight, gain)); }
void XavierNormal(const Operand& weight, double gain) { Normal(weight, 0, XavierStd(weight, gain)); }

void KaimingUniform(const Operand& weight, const KaimingOptions& options) {
  UniformWithStd(weight, KaimingStd(weight, options));
}
void KaimingNormal(const Operand& weight, const KaimingOptions& options) {
  Normal(weight, 0, KaimingStd(weight, options));
}

void LeCunUniform(const Operand& weight) { KaimingUniform(weight, {.negative_slope = 1}); }
void LeCunNormal(const Operand& weight) { KaimingNormal(weight, {.negative_slope = 1}); }

void Orthogonal(const Operand& weight, double gain) {
  const CallSite site(weight.where());
  const NoGrad no_grad;
  const auto columns = static_cast<int64_t>(FanOf(weight, Fan::kIn));
  if (weight.count() == 0) return;
  const int64_t rows = weight.size(0);
  const Tensor wide =
      Orthonormalized(Randn({std::min(rows, columns), std::max(rows, columns)}, {kFloat64, weight.device()}));
  weight.CopyFrom((rows <= columns ? wide : wide.Transpose()).Reshape(weight.shape()) * gain);
}

void Eye(const Operand& matrix) {
  const CallSite site(matrix.where());
  const NoGrad no_grad;
  if (matrix.rank() != 2) Fail("init: eye needs a matrix, not " + ToString(matrix.shape()));
  matrix.CopyFrom(Tril(Triu(OnesLike(matrix))));
}

}  // namespace nnc::init
