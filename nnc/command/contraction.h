// The definition of each library call, as a product and a sum in the kernel IR.

#ifndef NNC_COMMAND_CONTRACTION_H_
#define NNC_COMMAND_CONTRACTION_H_

#include "nnc/command/library_call.h"
#include "nnc/command/lowering.h"

namespace nnc::command {

// Returns a new array with the dtype and the layout of `call.out`.
Array ExpandContraction(Lowering& l, const LibraryCall& call);

}  // namespace nnc::command

#endif  // NNC_COMMAND_CONTRACTION_H_
