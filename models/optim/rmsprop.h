// RMSprop and Adagrad, as in torch.optim: both divide the gradient by the root of its past squares.
//
//   nnc::RmsProp optimizer(model, {.lr = 1e-3, .momentum = 0.9});

#ifndef MODELS_OPTIM_RMSPROP_H_
#define MODELS_OPTIM_RMSPROP_H_

#include "models/optim/optimizer.h"

namespace nnc {

struct RmsPropOptions {
  // Fails if a value is out of range.
  void Check() const;

  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  double grad_scale = 1;  // Multiplies the gradient first.
};

// Its state is "square_avg" and "step", with "grad_avg" if it is centered and "momentum_buffer" if it has momentum.
class RmsProp final : public OptimizerWith<RmsPropOptions> {
 public:
  explicit RmsProp(ParameterSet parameters, const RmsPropOptions& options = {}, Location where = Location::current());

 private:
  static constexpr Moments kMoments = {{"square_avg", "grad_avg", "momentum_buffer"}, 1, /*can_divide=*/true};

  void Update(int group, const Slots& slots) override;
};

struct AdagradOptions {
  // Fails if a value is out of range.
  void Check() const;

  double lr = 1e-2;
  double lr_decay = 0;
  double weight_decay = 0;
  double initial_accumulator_value = 0;
  double eps = 1e-10;
  double grad_scale = 1;  // Multiplies the gradient first.
};

// Its state is "sum" and "step".
class Adagrad final : public OptimizerWith<AdagradOptions> {
 public:
  explicit Adagrad(ParameterSet parameters, const AdagradOptions& options = {}, Location where = Location::current());

 private:
  static constexpr Moments kMoments = {{"sum"}, 1, /*can_divide=*/true};

  void Update(int group, const Slots& slots) override;
};

}  // namespace nnc

#endif  // MODELS_OPTIM_RMSPROP_H_
