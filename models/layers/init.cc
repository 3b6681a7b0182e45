#include "models/layers/init.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "nnc/core/provenance.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/ops/random.h"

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

}  // namespace nnc::init
