// Chooses who runs a library call: a pure function of the call, its setting and the machine's instruction set.

#ifndef NNC_CPU_CONTRACTION_METHODS_H_
#define NNC_CPU_CONTRACTION_METHODS_H_

#include <memory>

#include "nnc/command/library_call.h"
#include "nnc/cpu/contraction/contraction.h"

namespace nnc::cpu {

// Whether the microkernels take it from oneDNN.
bool SuitsMicrokernels(const command::LibraryCall& call);

// As Backend::MinTileSize.
int64_t MinTileSize(const command::LibraryCall& call);

std::unique_ptr<Contraction> MakeContraction(const command::LibraryCall& call, const Setting& setting);

}  // namespace nnc::cpu

#endif  // NNC_CPU_CONTRACTION_METHODS_H_
