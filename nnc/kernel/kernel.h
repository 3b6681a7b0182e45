// The kernel IR: scalar SSA code over an iteration space. Everything but a contraction lowers to it, and each back end
// is a printer of it. A row of softmax is
//
//   axes: 64 outer, 10 inner
//   %0 = load b0[10 1]     %3 = exp %2
//   %1 = reduce_max %0     %4 = reduce_sum %3
//   %2 = sub %0 %1         %5 = div %3 %4      store b1[10 1] %5
//
// Points of the outer axes are independent and may run in any order, or at once. Within one, reductions run over all
// the inner axes; stages.h turns that into loops.

#ifndef NNC_KERNEL_KERNEL_H_
#define NNC_KERNEL_KERNEL_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "nnc/core/dtype.h"
#include "nnc/core/number.h"

namespace nnc::kernel {

// Unless a comment says otherwise, the arguments and the result have one dtype. Only constants, loads, stores and
// casts touch 16-bit floats. Floats follow IEEE 754: no back end may contract, reorder or flush them, except that a
// reduction may combine its terms in any fixed order. Integers wrap. scalar_math.cc is the exact definition.
enum class Op : uint8_t {
  kConstant,  // `value`.
  kSize,      // `value`, which comes from a shape: a kernel that serves every shape takes it as an argument.
  kIndex,     // The value of `map`, as i64.
  // (offset?, mask?) buffer[map + offset]. Where the mask is false it gives 0 and touches no memory.
  kLoad,
  // (value) buffer[map] = value. Each point that `map` tells apart has an element of its own.
  kStore,
  // (value, offset?) buffer[map + offset] += value, one inner point after another. Inner points may share an element;
  // outer points never do.
  kStoreAdd,
  kCast,  // From any dtype, as Number::To.

  kNeg,  // Floats and integers.
  kAbs,
  kSqrt,  // Floats.
  kFloor,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kSin,
  kCos,
  kTanh,
  kErf,
  kPow,
  kFma,  // a * b + c, rounded once.

  kAdd,  // Floats and integers.
  kSub,
  kMul,
  kDiv,  // Integers truncate, and give 0 for a divisor of 0 or less.
  kMin,  // NaN if either is. Either zero may win a tie of 0 and -0.
  kMax,

  kAnd,  // Bools and integers.
  kOr,
  kXor,
  kShiftRight,  // i64, filling with zeros, by 0 to 63 bits.

  kEqual,  // Any dtype to bool.
  kNotEqual,
  kLess,
  kLessEqual,
  kSelect,  // (bool, a, b)

  kRandom,      // (seed, draw, element) 64 bits of Philox4x32-10; all i64.
  kCheckIndex,  // (index, limit) The index if 0 <= index < limit. Otherwise reports a Fault and gives 0. All i64.

  kReduceSum,  // Over all inner axes, whether or not the argument varies along them. Floats and integers.
  kReduceProduct,
  kReduceMin,
  kReduceMax,
};

// An instruction's position in Kernel::code.
using Id = int;
inline constexpr Id kNone = -1;

// offset + the sum of strides[axis] * index[axis], in elements.
struct IndexMap {
  int64_t offset = 0;
  std::vector<int64_t> strides;

  friend bool operator==(const IndexMap&, const IndexMap&) = default;
};

struct Instruction {
  Op op = Op::kConstant;
  DType dtype = kFloat32;  // Of the result, or of the element stored.
  std::array<Id, 3> args = {kNone, kNone, kNone};
  // For loads and stores, the plan's buffer. A store may go to the memory of a load that has the same map, so a back
  // end runs each point exactly once, and finishes its loads before it stores.
  int buffer = -1;
  IndexMap map;
  Number value;
  // The graph node that it was lowered from. Has no effect on the code.
  int origin = -1;
};

struct Axis {
  int64_t extent = 1;  // At least 1.
  bool inner = false;

  friend bool operator==(const Axis&, const Axis&) = default;
};

struct Kernel {
  // As they lie in memory, outermost first, so the last is the one to vectorise: along a row if it is inner, and
  // otherwise across columns. Outer and inner axes may alternate. There may be none.
  std::vector<Axis> axes;
  std::vector<Instruction> code;
};

// What a failed kCheckIndex reports.
struct Fault {
  int64_t instruction = kNone;
  int64_t index = 0;
  int64_t limit = 0;
};

constexpr bool IsStore(Op op) { return op == Op::kStore || op == Op::kStoreAdd; }
constexpr bool IsAccess(Op op) { return op == Op::kLoad || IsStore(op); }
constexpr bool HasMap(Op op) { return op == Op::kIndex || IsAccess(op); }
constexpr bool IsConstant(Op op) { return op == Op::kConstant || op == Op::kSize; }
constexpr bool IsReduction(Op op) { return op >= Op::kReduceSum; }

// A load or a store that goes by its map alone, with no computed offset or mask.
inline bool IsPlainAccess(const Instruction& access) {
  return access.op == Op::kStore || (access.op == Op::kLoad && access.args[0] == kNone && access.args[1] == kNone);
}

std::string_view Name(Op op);

int64_t OuterCount(const Kernel& kernel);
int64_t InnerCount(const Kernel& kernel);
inline int64_t PointCount(const Kernel& kernel) { return OuterCount(kernel) * InnerCount(kernel); }

// How many points the map tells apart.
int64_t Footprint(const Kernel& kernel, const IndexMap& map);

bool Contains(const Kernel& kernel, Op op);

// The buffers that it touches, each once, in order of first use.
std::vector<int> BuffersOf(const Kernel& kernel);

// Roughly, the vector instructions that one evaluation takes.
int Cost(const Instruction& instruction);

// A listing like the one above.
std::string ToString(const Kernel& kernel);

}  // namespace nnc::kernel

#endif  // NNC_KERNEL_KERNEL_H_
