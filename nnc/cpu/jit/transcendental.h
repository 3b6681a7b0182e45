// exp, log and their kin on f32, as straight-line code. Each is within 3 ulp everywhere and treats NaN, infinities,
// zeros and denormals as libm does. They use only IEEE operations, so the bits are the same at every vector width.

#ifndef NNC_CPU_JIT_TRANSCENDENTAL_H_
#define NNC_CPU_JIT_TRANSCENDENTAL_H_

#include "nnc/cpu/jit/ir.h"

namespace nnc::cpu::jit {

Value Exp(Value x);
Value Expm1(Value x);
Value Log(Value x);
Value Log1p(Value x);
Value Sin(Value x);
Value Cos(Value x);
Value Tanh(Value x);
Value Erf(Value x);
Value Pow(Value base, Value exponent);

}  // namespace nnc::cpu::jit

#endif  // NNC_CPU_JIT_TRANSCENDENTAL_H_
