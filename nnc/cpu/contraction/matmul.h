// Products of two f32 matrices on the microkernels.

#ifndef NNC_CPU_CONTRACTION_MATMUL_H_
#define NNC_CPU_CONTRACTION_MATMUL_H_

#include <memory>

#include "nnc/command/library_call.h"
#include "nnc/cpu/contraction/contraction.h"

namespace nnc::cpu {

// In a tile loop `b` must be the same for every tile.
std::unique_ptr<Contraction> MakeMatmul(const command::LibraryCall& call, const Setting& setting);

}  // namespace nnc::cpu

#endif  // NNC_CPU_CONTRACTION_MATMUL_H_
