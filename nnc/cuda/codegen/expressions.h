// The CUDA C for one scalar operation of the kernel IR. Types go by their names in dtype.h.

#ifndef NNC_CUDA_CODEGEN_EXPRESSIONS_H_
#define NNC_CUDA_CODEGEN_EXPRESSIONS_H_

#include <array>
#include <string>
#include <string_view>

#include "nnc/kernel/kernel.h"

namespace nnc::cuda {

// The value of `dtype` whose Number::bits() are the integer expression `bits`.
std::string FromBits(DType dtype, std::string_view bits);
std::string Literal(Number value);
std::string IntegerLiteral(int64_t value);

// For an op that IsArithmetic. `from` is the first argument's dtype.
std::string Arithmetic(kernel::Op op, DType dtype, DType from, const std::array<std::string, 3>& args);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_CODEGEN_EXPRESSIONS_H_
