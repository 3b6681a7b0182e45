// A small language of scalars, vectors and loops that is written straight to LLVM's IR.
//
//   function.Loop(begin, end, 16, {}, [&](Value i, const Values&) {
//     Store(Advance(y, kFloat32, i), Load(Advance(x, kFloat32, i), kFloat32, 16) * Sqrt(scale));
//     return Values();
//   });
//
// No optimisation pipeline runs afterwards, because it would take most of the compile time. Instead an instruction is
// placed in the outermost loop where its operands exist, and is made only once there. So the square root above and its
// broadcast stand before the loop. That goes for loads too: see Function::Pin.

#ifndef NNC_CPU_JIT_IR_H_
#define NNC_CPU_JIT_IR_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "llvm-c/Types.h"
#include "nnc/core/number.h"

namespace nnc::cpu::jit {

class Function;

// A scalar, a vector, an address (whose dtype is i64), a literal or nothing. Where operands are mixed, a literal takes
// on the others' dtype and a scalar is broadcast. Bool and u8 are unsigned, and 16-bit floats are plain bits.
struct Value {
  Value() = default;
  template <typename T>
    requires std::is_arithmetic_v<T>
  Value(T number) : literal(number) {}

  bool exists() const { return raw != nullptr; }
  bool is_vector() const { return lanes > 1; }
  // The value of a constant scalar.
  std::optional<Number> AsConstant() const;
  bool Is(int64_t integer) const { return AsConstant() == Number(integer).To(dtype); }

  Function* function = nullptr;
  LLVMValueRef raw = nullptr;
  DType dtype = kInt64;
  int lanes = 1;
  int depth = 0;  // How many loops enclose it.
  Number literal;
};

using Values = std::vector<Value>;

class Function {
 public:
  enum class Parameter : uint8_t { kAddress, kInteger };
  using LoopBody = absl::FunctionRef<Values(Value index, const Values& carried)>;
  using Build = absl::FunctionRef<LLVMValueRef(LLVMBuilderRef)>;

  // Adds a function without a result to the module. It is complete once this object has been destroyed.
  Function(LLVMModuleRef module, const std::string& name, std::initializer_list<Parameter> parameters);
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  ~Function();

  Value parameter(int i);
  Value Constant(Number number);
  Value Constant(DType dtype, std::span<const int64_t> lanes);
  Value Iota(DType dtype, int lanes);
  // The address of enough zeros for any vector.
  Value Zeros();

  // for (index = begin; index < end; index += step) carried = body(index, carried). Returns the last `carried`.
  Values Loop(Value begin, Value end, int64_t step, Values carried, LoopBody body);

  // The same address, but loads from it happen here and now. For memory that may have changed since an earlier load.
  Value Pin(Value address);

  // For the operations below.
  LLVMModuleRef module() const { return module_; }
  LLVMContextRef context() const { return context_; }
  LLVMTypeRef TypeOf(DType dtype, int lanes) const;
  // An instruction without side effects, which `kind`, `dtype`, `lanes` and the operands identify.
  Value Pure(int64_t kind, DType dtype, int lanes, std::span<const Value> operands, Build build);
  // An instruction that stays where it is.
  LLVMValueRef Effect(Build build) { return build(BuilderAt(depth())); }

 private:
  struct Scope {
    LLVMBasicBlockRef block;  // The last so far.
    absl::flat_hash_map<absl::InlinedVector<int64_t, 8>, LLVMValueRef> instructions;
  };

  int depth() const { return static_cast<int>(scopes_.size()) - 1; }
  Value Wrap(LLVMValueRef raw, DType dtype, int lanes, int depth);
  LLVMBuilderRef BuilderAt(int depth);
  Values Phis(const Values& values, LLVMBasicBlockRef from);

  LLVMModuleRef module_;
  LLVMContextRef context_;
  LLVMBuilderRef builder_;
  LLVMValueRef function_;
  std::vector<Scope> scopes_;
};

// Arithmetic is the machine's: integer division and shifts need operands in range, and so does Convert to an integer.
Value operator-(Value x);
Value operator+(Value a, Value b);
Value operator-(Value a, Value b);
Value operator*(Value a, Value b);
Value operator/(Value a, Value b);
Value operator&(Value a, Value b);
Value operator|(Value a, Value b);
Value operator^(Value a, Value b);
Value operator<<(Value x, Value bits);
Value operator>>(Value x, Value bits);  // Fills with zeros.
Value Fma(Value a, Value b, Value c);
Value Abs(Value x);  // Floats, like the next two.
Value Sqrt(Value x);
Value Floor(Value x);

Value Equal(Value a, Value b);
Value NotEqual(Value a, Value b);
Value operator<(Value a, Value b);
Value operator<=(Value a, Value b);
Value Select(Value condition, Value a, Value b);  // `a` and `b` are not both literals.
inline Value IsNan(Value x) { return NotEqual(x, x); }
// One instruction each. A NaN in `x` comes through; one in `bound` does not.
inline Value AtLeast(Value x, Value bound) { return Select(x < bound, bound, x); }
inline Value AtMost(Value x, Value bound) { return Select(bound < x, bound, x); }

// As static_cast, but to bool it keeps the lowest bit, and 16-bit floats count as unsigned integers.
Value Convert(Value x, DType dtype);
Value Bitcast(Value x, DType dtype);
Value HalfToFloat(Value x);
Value FloatToHalf(Value x);

Value Broadcast(Value x, int lanes);
Value Extract(Value x, Value lane);
// Picks from the lanes of `a` followed by those of `b`.
Value Shuffle(Value a, Value b, std::span<const int64_t> picks);
std::vector<int64_t> Sequence(int count, int64_t first = 0, int64_t step = 1);
Value AnyLane(Value mask);
// The callee must have no side effects.
Value CallPerLane(double (*callee)(double, double), Value a, Value b);

// The address so many elements further on; a vector of them if `elements` is a vector.
Value Advance(Value address, DType dtype, Value elements);
Value LoadAddress(Value address);
// Consecutive elements, or one for each of a vector of addresses. Lanes that `mask` leaves out are 0 and touch nothing.
Value Load(Value address, DType dtype, int lanes = 1, Value mask = {});
void Store(Value address, Value value, Value mask = {});
// Any address will do.
void Prefetch(Value address);

}  // namespace nnc::cpu::jit

#endif  // NNC_CPU_JIT_IR_H_
