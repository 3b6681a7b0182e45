// A key by which to hash tensors.
//
//   bool is_new = seen.insert(nnc::VariableId(parameter)).second;

#ifndef NNC_DYNAMIC_VARIABLE_ID_H_
#define NNC_DYNAMIC_VARIABLE_ID_H_

#include "nnc/dynamic/tensor.h"

namespace nnc {

// Equal for two live tensors exactly if one SharesVariableWith the other.
const void* VariableId(const Tensor& tensor);

}  // namespace nnc

#endif  // NNC_DYNAMIC_VARIABLE_ID_H_
