// What each instruction of the kernel IR computes.

#ifndef NNC_KERNEL_SCALAR_MATH_H_
#define NNC_KERNEL_SCALAR_MATH_H_

#include <array>
#include <cstdint>

#include "nnc/kernel/kernel.h"

namespace nnc::kernel {

// Whether the result depends on the arguments alone, so that Compute can give it.
constexpr bool IsArithmetic(Op op) { return op >= Op::kCast && op <= Op::kRandom; }

Number Compute(Op op, DType dtype, const std::array<Number, 3>& args);

// The binary op with which a reduction combines its terms, and its result for no terms.
Op CombinerOf(Op reduction);
Number IdentityOf(Op reduction, DType dtype);

// Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
inline constexpr int kPhiloxRounds = 10;
inline constexpr std::array<uint32_t, 2> kPhiloxMultipliers = {0xD2511F53, 0xCD9E8D57};
inline constexpr std::array<uint32_t, 2> kPhiloxKeySteps = {0x9E3779B9, 0xBB67AE85};

// The first two words of Philox4x32-10 for the key `seed` and the counter (element, draw). Low words come first.
uint64_t Philox(uint64_t seed, uint64_t draw, uint64_t element);

}  // namespace nnc::kernel

#endif  // NNC_KERNEL_SCALAR_MATH_H_
