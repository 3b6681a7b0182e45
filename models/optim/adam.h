// Adam and AdamW, as in torch.optim, and LAMB.
//
//   nnc::AdamW optimizer(model, {.lr = 3e-4, .weight_decay = 0.1});
//
// Their state is "exp_avg", "exp_avg_sq", "step" and, with amsgrad, "max_exp_avg_sq".

#ifndef MODELS_OPTIM_ADAM_H_
#define MODELS_OPTIM_ADAM_H_

#include "models/optim/optimizer.h"

namespace nnc {

// kAdded puts weight decay into the gradient; kDecoupled shrinks the parameter itself.
enum class WeightDecay : uint8_t { kAdded, kDecoupled };

template <WeightDecay kDecay>
struct BasicAdamOptions {
  // Fails if a value is out of range.
  void Check() const;

  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = kDecay == WeightDecay::kDecoupled ? 1e-2 : 0;
  bool amsgrad = false;
  double grad_scale = 1;  // Multiplies the gradient first.
};

template <WeightDecay kDecay>
class BasicAdam final : public OptimizerWith<BasicAdamOptions<kDecay>> {
 public:
  explicit BasicAdam(ParameterSet parameters, const BasicAdamOptions<kDecay>& options = {},
                     Location where = Location::current());

 private:
  static constexpr Optimizer::Moments kMoments = {{"exp_avg", "exp_avg_sq", "max_exp_avg_sq"}, 2, /*can_divide=*/true};

  void Update(int group, const Optimizer::Slots& slots) override;
};

using AdamOptions = BasicAdamOptions<WeightDecay::kAdded>;
using Adam = BasicAdam<WeightDecay::kAdded>;
using AdamWOptions = BasicAdamOptions<WeightDecay::kDecoupled>;
using AdamW = BasicAdam<WeightDecay::kDecoupled>;

extern template class BasicAdam<WeightDecay::kAdded>;
extern template class BasicAdam<WeightDecay::kDecoupled>;

struct LambOptions {
  // Fails if a value is out of range.
  void Check() const;

  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-6;
  double weight_decay = 1e-2;
  double grad_scale = 1;  // Multiplies the gradient first.
};

// With r as Adam's direction plus weight_decay * p, each tensor moves by -lr * r * |p| / |r|, in 2-norms. If either
// norm is zero, it moves by -lr * r.
class Lamb final : public OptimizerWith<LambOptions> {
 public:
  explicit Lamb(ParameterSet parameters, const LambOptions& options = {}, Location where = Location::current());

 private:
  static constexpr Moments kMoments = {{"exp_avg", "exp_avg_sq"}, 2};

  void Update(int group, const Slots& slots) override;
};

}  // namespace nnc

#endif  // MODELS_OPTIM_ADAM_H_
