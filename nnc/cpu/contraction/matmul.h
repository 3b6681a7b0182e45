// Products of two f32 matrices on the microkernels.

#ifndef NNC_CPU_CONTRACTION_MATMUL_H_
#define NNC_CPU_CONTRACTION_MATMUL_H_

#include <memory>

#include "nnc/command/library_call.h"
#include "nnc/cpu/contraction/contraction.h"

namespace nnc::cpu {

// For a factor that stays in the second-level cache. In a tile loop `b` must be the same for every tile.
std::unique_ptr<Contraction> MakeMatmul(const command::LibraryCall& call, const Setting& setting);
// For two large factors, outside a tile loop.
std::unique_ptr<Contraction> MakeBlockedMatmul(const command::LibraryCall& call, const Setting& setting);
// For a matrix by a few vectors, on either side.
std::unique_ptr<Contraction> MakeSkinnyMatmul(const command::LibraryCall& call, const Setting& setting);

}  // namespace nnc::cpu

#endif  // NNC_CPU_CONTRACTION_MATMUL_H_
