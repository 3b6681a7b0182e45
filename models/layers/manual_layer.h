// A layer that is driven by hand: set up for one shape of example, then run forward and backward by explicit calls.
//
//   nnc::ManualLayer dense(nnc::Linear(3), {2});
//   Tensor y = dense.Forward(x);
//   auto [dx, parameter_gradients] = dense.Backward(dy);

#ifndef MODELS_LAYERS_MANUAL_LAYER_H_
#define MODELS_LAYERS_MANUAL_LAYER_H_

#include <vector>

#include "models/layers/module.h"
#include "models/layers/summary.h"

namespace nnc {

class ManualLayer {
 public:
  struct Gradients {
    Tensor input;  // Undefined for integers.
    // In the order of Module::Parameters(), and undefined for frozen ones.
    std::vector<Tensor> parameters;
  };

  // Makes the parameters on `device`. The module has one input and one output, each with the batch as its first axis.
  ManualLayer(Module module, const TensorSpec& example, Device device = DefaultDevice(),
              Location where = Location::current());

  const Module& module() const { return module_; }
  // Of one example.
  const Dims& input_shape() const { return input_shape_; }
  const Dims& output_shape() const { return output_shape_; }

  // For a batch, in the module's mode. The result is a constant.
  Tensor Forward(const Operand& x);
  // Of the last Forward, given the gradient of its result. It may be repeated, and leaves each grad() alone.
  Gradients Backward(const Operand& upstream) const;

 private:
  Module module_;
  Dims input_shape_;
  Dims output_shape_;
  Tensor input_;
  Tensor output_;
};

}  // namespace nnc

#endif  // MODELS_LAYERS_MANUAL_LAYER_H_
