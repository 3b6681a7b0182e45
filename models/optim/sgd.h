// Stochastic gradient descent, as in torch.optim.SGD.
//
//   nnc::Sgd optimizer(model, {.lr = 0.1, .momentum = 0.9});

#ifndef MODELS_OPTIM_SGD_H_
#define MODELS_OPTIM_SGD_H_

#include "models/optim/optimizer.h"

namespace nnc {

struct SgdOptions {
  // Fails if a value is out of range.
  void Check() const;

  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  double grad_scale = 1;  // Multiplies the gradient first.
};

// With momentum, its state is "momentum_buffer" and "step".
class Sgd final : public OptimizerWith<SgdOptions> {
 public:
  explicit Sgd(ParameterSet parameters, const SgdOptions& options = {}, Location where = Location::current());

 private:
  static constexpr Moments kMoments = {{"momentum_buffer"}, 1, /*can_divide=*/true};

  void Update(int group, const Slots& slots) override;
};

}  // namespace nnc

#endif  // MODELS_OPTIM_SGD_H_
