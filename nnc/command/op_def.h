// The interface of an operation. An op is declared once, and eager code, the compiler, autodiff and every back end read
// that declaration. Users declare their own in the same way.
//
//   constexpr OpDef kSoftplus = {
//       .name = "softplus",
//       .infer = FloatElementwise,
//       .lower = [](Lowering& l) { l.SetResult(0, Max(l.Input(0), 0) + Log1p(Exp(-Abs(l.Input(0))))); },
//       .gradient = [](GradientContext& g) { g.Set(0, g.upstream() * Sigmoid(g.input(0))); },
//       .saves = SavesInputs(0),
//   };

#ifndef NNC_COMMAND_OP_DEF_H_
#define NNC_COMMAND_OP_DEF_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "nnc/core/dtype.h"
#include "nnc/core/inline_vector.h"
#include "nnc/core/layout.h"

namespace nnc {
class GradientContext;  // Defined with Tensor, above this layer.
}  // namespace nnc

namespace nnc::command {

class Lowering;

inline constexpr int kMaxOperands = 16;
inline constexpr int kMaxResults = 6;

// What selects an op's code: axes, window sizes, modes. A number that may change between calls is an operand instead.
using Attributes = InlineVector<int64_t, 12>;

struct TensorType {
  const Dims& shape() const { return layout.shape; }
  int rank() const { return layout.rank(); }

  friend bool operator==(const TensorType&, const TensorType&) = default;

  DType dtype = kFloat32;
  // A C++ number (bool, i64 or f64, of rank 0). It takes on the dtype of the tensors that it meets.
  bool is_number = false;
  Layout layout;
};

// What a shape rule reads and writes.
class Inference {
 public:
  Inference(std::span<const TensorType* const> operands, const Attributes& attributes, std::span<TensorType> results)
      : operands_(operands), attributes_(attributes), results_(results) {}

  int operand_count() const { return static_cast<int>(operands_.size()); }
  const TensorType& operand(int i) const { return *operands_[i]; }
  const Attributes& attributes() const { return attributes_; }

  // The layout must be dense, with no offset.
  void AddResult(DType dtype, const Layout& layout) {
    NNC_CHECK(result_count_ < static_cast<int>(results_.size()));
    results_[result_count_++] = {.dtype = dtype, .layout = layout};
  }
  int result_count() const { return result_count_; }

 private:
  std::span<const TensorType* const> operands_;
  const Attributes& attributes_;
  std::span<TensorType> results_;
  int result_count_ = 0;
};

// Sets of the operands and results that a gradient rule reads, to be joined with |.
template <typename... Index>
constexpr uint32_t SavesInputs(Index... i) {
  return ((1U << i) | ...);
}
template <typename... Index>
constexpr uint32_t SavesResults(Index... i) {
  return SavesInputs(i...) << kMaxOperands;
}
inline constexpr uint32_t kSavesAllInputs = (1U << kMaxOperands) - 1;

struct OpDef {
  std::string_view name;
  // Checks the operands and adds the results. Reports bad input with Fail("cause"); the caller's line, the op's name
  // and the operands' types are added for it.
  void (*infer)(Inference&) = nullptr;
  // Says what the results are. Not called if all of them are empty.
  void (*lower)(Lowering&) = nullptr;
  // Without one, asking for a gradient through a float result is an error.
  void (*gradient)(GradientContext&) = nullptr;
  uint32_t saves = 0;
  // For people: the attributes' names, separated by spaces. The last name covers all that remain.
  std::string_view attribute_names;
  // For writes through a view. The one result is a new version of the whole value that operand 0 is a view of, and
  // `lower` changes that operand's array in place.
  bool updates_first_operand = false;
};

// The built-in ops that are linked in, by name.
std::span<const OpDef* const> RegisteredOps();
bool RegisterOp(const OpDef& op);

}  // namespace nnc::command

#define NNC_REGISTER_OP(op) [[maybe_unused]] const bool op##IsRegistered = ::nnc::command::RegisterOp(op)

#endif  // NNC_COMMAND_OP_DEF_H_
