// 3x3 convolutions by Winograd's F(4x4, 3x3), which needs a quarter of the multiplications. Its transforms would turn
// an infinity into NaNs and spread them over a patch, so rows that hold either are done directly.

#ifndef NNC_CPU_CONTRACTION_WINOGRAD_CONV_H_
#define NNC_CPU_CONTRACTION_WINOGRAD_CONV_H_

#include <memory>

#include "nnc/command/library_call.h"
#include "nnc/cpu/contraction/contraction.h"

namespace nnc::cpu {

// For an ungrouped f32 convolution: whether the method applies, and saves more than its transforms cost.
bool SuitsWinograd(const command::LibraryCall& call, const Setting& setting);

std::unique_ptr<Contraction> MakeWinogradConv(const command::LibraryCall& call, const Setting& setting);

}  // namespace nnc::cpu

#endif  // NNC_CPU_CONTRACTION_WINOGRAD_CONV_H_
