#include "models/layers/manual_layer.h"

#include <utility>

namespace nnc {
namespace {

Dims WithBatch(int64_t size, Dims shape) {
  shape.insert(0, size);
  return shape;
}

}  // namespace

ManualLayer::ManualLayer(Module module, const TensorSpec& example, Device device, Location where)
    : module_(std::move(module)), input_shape_(example.shape) {
  const CallSite site(where);
  constexpr int64_t kBatch = 2;  // The least that batch norm takes.
  const std::vector<TensorSpec> outputs =
      DryRun(module_, {TensorSpec(WithBatch(kBatch, input_shape_), example.dtype)}, device);
  if (outputs.size() != 1 || outputs[0].shape.empty() || outputs[0].shape[0] != kBatch) {
    Fail("a manual layer needs one output, with a row for each example");
  }
  output_shape_ = outputs[0].shape;
  output_shape_.erase(0);
}

Tensor ManualLayer::Forward(const Operand& x) {
  const CallSite site(x.where());
  if (x.rank() == 0 || x.shape() != WithBatch(x.size(0), input_shape_)) {
    Fail("the layer is set up for a batch of " + ToString(input_shape_) + ", not for " + ToString(x.shape()));
  }
  const Tensor input = x.Detach().Clone().RequireGrad(IsFloat(x.dtype()));
  output_ = module_(input);
  input_ = input;
  return output_.Detach().Clone();
}

ManualLayer::Gradients ManualLayer::Backward(const Operand& upstream) const {
  const CallSite site(upstream.where());
  if (!output_.defined()) Fail("a manual layer runs backward only after Forward");
  const NoGrad no_grad;
  TensorList sources = module_.Parameters();
  sources.push_back(input_);
  std::vector<Tensor> wanted;
  for (const Tensor& source : sources) {
    if (source.requires_grad()) wanted.push_back(source);
  }
  const std::vector<Tensor> found = Grad(std::vector{output_}, wanted, std::vector<Tensor>{upstream});

  Gradients gradients;
  for (size_t next = 0; const Tensor& source : sources) {
    gradients.parameters.push_back(source.requires_grad() ? found[next++] : Tensor());
  }
  gradients.input = gradients.parameters.back();
  gradients.parameters.pop_back();
  return gradients;
}

}  // namespace nnc
