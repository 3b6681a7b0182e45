// What a model would make of some inputs, found without computing anything.
//
//   nnc::Dims logits = nnc::DryRun(model, {{64, 1, 28, 28}})[0].shape;
//   std::cout << nnc::Summarize(model, {{64, 1, 28, 28}});
//
// Both make the parameters that a first call would, and change nothing else. Neither works inside a compiled function.

#ifndef MODELS_LAYERS_SUMMARY_H_
#define MODELS_LAYERS_SUMMARY_H_

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <vector>

#include "models/layers/module.h"

namespace nnc {

// A tensor without its elements.
struct TensorSpec {
  TensorSpec(std::initializer_list<int64_t> shape) : shape(shape) {}
  TensorSpec(const Dims& shape, DType dtype = kFloat32) : shape(shape), dtype(dtype) {}
  TensorSpec(const Tensor& tensor) : shape(tensor.shape()), dtype(tensor.dtype()) {}

  friend bool operator==(const TensorSpec&, const TensorSpec&) = default;

  Dims shape;
  DType dtype = kFloat32;
};

// The outputs for such inputs on `device`, in the model's present mode.
std::vector<TensorSpec> DryRun(const Module& model, const std::vector<TensorSpec>& inputs,
                               Device device = DefaultDevice(), Location where = Location::current());

struct ModelSummary {
  // A call of a layer that calls no others, or that has parameters of its own.
  struct Row {
    std::string path;
    std::string kind;
    std::vector<TensorSpec> outputs;
    int64_t parameters = 0;  // Values that no earlier row has counted.
  };

  std::vector<Row> rows;
  // Values, with tied ones counted once.
  int64_t parameters = 0;
  int64_t trainable = 0;
  int64_t parameter_bytes = 0;
  int64_t gradient_bytes = 0;
  int64_t buffer_bytes = 0;
  // Of the rows' outputs, apart from views of their inputs. A compiled step fuses many away and reuses the rest.
  int64_t activation_bytes = 0;
};

ModelSummary Summarize(const Module& model, const std::vector<TensorSpec>& inputs, Device device = DefaultDevice(),
                       Location where = Location::current());

// A table, and the totals.
std::string ToString(const ModelSummary& summary);
std::ostream& operator<<(std::ostream& stream, const ModelSummary& summary);

}  // namespace nnc

#endif  // MODELS_LAYERS_SUMMARY_H_
