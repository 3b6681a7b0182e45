// A case of the op table: inputs, what to do with them, and the same in PyTorch. Any device can run one.
//
//   for (const OpCase& op_case : OpCases()) {
//     const Tensors inputs = MakeInputs(op_case, Device::Cpu());
//     const Tensors results = OutputsAndGradients(op_case, inputs);
//   }

#ifndef TESTS_OP_TABLE_OP_CASE_H_
#define TESTS_OP_TABLE_OP_CASE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "nnc/dynamic/tensor.h"

namespace nnc::test {

using Tensors = std::vector<Tensor>;

struct Input {
  enum class Placement : uint8_t {
    kContiguous,
    kTransposed,  // The last two axes are swapped in memory.
    kChannelsLast,
    kSliced,  // Every other element of a larger variable, from an offset.
  };

  Input As(DType other) const;
  Input Placed(Placement other) const;
  Input Transposed() const { return Placed(Placement::kTransposed); }
  Input ChannelsLast() const { return Placed(Placement::kChannelsLast); }
  Input Sliced() const { return Placed(Placement::kSliced); }
  Input Constant() const;

  Dims shape;
  DType dtype = kFloat32;
  // The elements are `values` or, without those, uniform in [low, high).
  double low = -2;
  double high = 2;
  std::vector<double> values;
  Placement placement = Placement::kContiguous;
  // Otherwise a float input gets a gradient.
  bool constant = false;
};

enum class Behaviour : uint8_t {
  kSmooth,  // Around these inputs, so finite differences apply.
  kRough,   // It stands on a kink, rounds, or meets values that are not finite.
  kRandom,  // Smooth for a given seed, but PyTorch draws other numbers.
};

struct OpCase {
  std::string_view name;
  std::vector<Input> inputs;
  Tensors (*function)(const Tensors& inputs);
  // A Python expression of the inputs a, b, c, d and e, with F for torch.nn.functional.
  std::string_view torch;
  Behaviour behaviour = Behaviour::kSmooth;
};

std::span<const OpCase> OpCases();

// The same values on every call and machine. With `floats`, every float input has that dtype.
Tensors MakeInputs(const OpCase& op_case, Device device, std::optional<DType> floats = {});

// Those that get a gradient.
Tensors Differentiable(const Tensors& tensors);

// The weight of each element of an output in the sum that is differentiated. Exact in every float dtype.
Tensor Upstream(const Tensor& output);

// The outputs, then the gradient of each differentiable input, by the route that training takes. May be compiled.
Tensors OutputsAndGradients(const OpCase& op_case, const Tensors& inputs);

}  // namespace nnc::test

#endif  // TESTS_OP_TABLE_OP_CASE_H_
