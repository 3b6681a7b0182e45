// Initialisers, as in torch.nn.init. Each writes its tensor in place and off the tape, drawing from this thread's
// generator.
//
//   nnc::init::KaimingNormal(layer.weight(), {.fan = nnc::init::Fan::kOut});

#ifndef MODELS_LAYERS_INIT_H_
#define MODELS_LAYERS_INIT_H_

#include <cstdint>

#include "nnc/dynamic/tensor.h"

namespace nnc::init {

void Constant(const Operand& tensor, double value);
void Uniform(const Operand& tensor, double low = 0, double high = 1);
void Normal(const Operand& tensor, double mean = 0, double std = 1);

// The others take a weight [out, in, ...]. These two give it the variance 2 gain^2 / (fan_in + fan_out).
void XavierUniform(const Operand& weight, double gain = 1);
void XavierNormal(const Operand& weight, double gain = 1);

enum class Fan : uint8_t { kIn, kOut };

struct KaimingOptions {
  double negative_slope = 0;  // Of the leaky ReLU that follows; 1 stands for no activation.
  Fan fan = Fan::kIn;
};

// The variance 2 / ((1 + negative_slope^2) fan).
void KaimingUniform(const Operand& weight, const KaimingOptions& options = {});
void KaimingNormal(const Operand& weight, const KaimingOptions& options = {});

// The variance 1 / fan_in.
void LeCunUniform(const Operand& weight);
void LeCunNormal(const Operand& weight);

// Seen as a matrix [out, all the rest], its rows become orthonormal, or its columns if those are fewer, times `gain`.
void Orthogonal(const Operand& weight, double gain = 1);

// Ones on the diagonal of a matrix, and zeros elsewhere.
void Eye(const Operand& matrix);

}  // namespace nnc::init

#endif  // MODELS_LAYERS_INIT_H_
