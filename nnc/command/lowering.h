// What an op's `lower` function works with. Each call below makes one simple kernel, and the compiler fuses them, for
// an eager op too. So this is all of softmax, and it runs as one pass over each row:
//
//   const Expr e = Exp(l.Input(0) - l.Reduce(Reduction::kMax, l.Input(0), axes));
//   l.SetResult(0, e / l.Reduce(Reduction::kSum, e, axes));

#ifndef NNC_COMMAND_LOWERING_H_
#define NNC_COMMAND_LOWERING_H_

#include <span>
#include <vector>

#include "nnc/command/expr.h"
#include "nnc/command/library_call.h"
#include "nnc/command/op_def.h"

namespace nnc::command {

enum class Reduction : uint8_t { kSum, kProduct, kMin, kMax };

// Where the steps go: the compiler's plan.
class StepSink {
 public:
  virtual ~StepSink() = default;

  virtual int NewBuffer(DType dtype, const Dims& shape) = 0;
  // A buffer that takes over another's memory and contents, for a kernel that changes only part of it.
  virtual int NewVersion(int buffer) = 0;
  virtual void Add(kernel::Kernel kernel) = 0;
  virtual bool Supports(const LibraryCall& call) const = 0;
  virtual void Add(const LibraryCall& call) = 0;
};

class Lowering {
 public:
  Lowering(StepSink& sink, std::vector<Expr> inputs, const Attributes& attributes, std::span<const TensorType> results);

  int input_count() const { return static_cast<int>(inputs_.size()); }
  const Expr& Input(int i) const { return inputs_[i]; }
  // The operand with its strides, for views, windows and gathers.
  Array InputArray(int i) { return Store(Input(i)); }
  const Attributes& attributes() const { return attributes_; }
  int result_count() const { return static_cast<int>(result_types_.size()); }
  const TensorType& result_type(int i) const { return result_types_[i]; }

  // Sets a result to `value`, broadcast and cast to the result's type.
  void SetResult(int i, const Expr& value);
  // Likewise through `view`, another layout over exactly the result's elements: without kept axes, say, or in windows.
  void SetResult(int i, const Expr& value, const Layout& view);

  // Gives a formula a buffer, so that it can be viewed, or is computed once and not at each element that it is
  // broadcast to. The compiler removes the buffer where that is faster. An array is returned as it is.
  Array Store(const Expr& value);
  Array Store(const Expr& value, DType dtype, const Layout& dense_layout);

  // Reduces over `axes`, which stay with size 1. The result has the ComputeType of the value, except that sums and
  // products of integers and bools are i64. Float sums accumulate in f64.
  Array Reduce(Reduction reduction, const Expr& value, const Dims& axes);

  // Adds each element of `value` to the element `offset` beyond its place in `target`, a view of an array that Store
  // made for this purpose and nothing else reads. Elements may collide only along `colliding_axes`, which run in order.
  // Returns the changed array, with the layout of `target`.
  Array ScatterAdd(const Array& target, const Expr& offset, const Expr& value, const Dims& colliding_axes);
  // Likewise sets the elements of `target`, which must not overlap.
  Array Overwrite(const Array& target, const Expr& value);

  // Makes `call.out`, whose dtype and dense layout the caller has set, and returns it.
  Array Contract(LibraryCall call);

  // The buffer that each result was given, or -1.
  std::span<const int> result_buffers() const { return result_buffers_; }

 private:
  Array NewVersion(const Array& target);

  StepSink& sink_;
  std::vector<Expr> inputs_;
  const Attributes& attributes_;
  std::span<const TensorType> result_types_;
  std::vector<int> result_buffers_;
  std::vector<Array> made_;  // The dense arrays made here, which a result can adopt without a copy.
};

// A kernel that copies between two arrays of one shape.
kernel::Kernel CopyKernel(const Array& from, const Array& to);

}  // namespace nnc::command

#endif  // NNC_COMMAND_LOWERING_H_
