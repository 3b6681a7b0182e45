// Library calls on oneDNN. Each call of one of its primitives takes a few small blocks from malloc, for its map of
// arguments; its scratch and its packed weights are ours.

#ifndef NNC_CPU_CONTRACTION_ONEDNN_H_
#define NNC_CPU_CONTRACTION_ONEDNN_H_

#include <memory>

#include "nnc/command/library_call.h"
#include "nnc/cpu/contraction/contraction.h"

namespace nnc::cpu {

// Whether it has more than a reference loop for the call, once the arrays are laid out for it.
bool OneDnnSupports(const command::LibraryCall& call);

std::unique_ptr<Contraction> MakeOneDnnContraction(const command::LibraryCall& call, const Setting& setting);

}  // namespace nnc::cpu

#endif  // NNC_CPU_CONTRACTION_ONEDNN_H_
