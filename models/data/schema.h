// What must travel with a model for it to be used on raw data: the form of an input, how it is normalised, and what the
// outputs mean.
//
//   const nnc::Schema& schema = dataset.schema;
//   Tensor loss = schema.Loss(model(schema.Prepare(x)), y);   // Training.
//   Tensor answer = schema.Finish(model(schema.Prepare(x)));  // Inference.
//
// A Schema never changes and is cheap to copy. Prepare, Finish and Loss are plain tensor operations: they can be
// compiled, run on their operands' device, and may be called from any number of threads.

#ifndef MODELS_DATA_SCHEMA_H_
#define MODELS_DATA_SCHEMA_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "models/io/json.h"
#include "nnc/dynamic/tensor.h"

namespace nnc {

class Schema {
 public:
  enum class Kind : uint8_t {
    kSimple,  // The network takes inputs as they are.
    kTable,   // f64[columns], or f64[window, columns].
    kImages,  // [channels, height, width].
    kArray,   // Any other shape.
  };

  // The network sees (value - mean) / std, or 0 if std is 0.
  struct Scale {
    double mean = 0;
    double std = 1;
  };

  // In a raw row, a number is itself and NaN if it is missing. A category is its position in `categories`, or -1.
  struct Column {
    std::string name;
    Scale scale;
    bool flags_empty = false;             // Whether a second feature is 1 where the number is missing.
    std::vector<std::string> categories;  // Each is a feature.
  };

  struct Fields {
    Kind kind = Kind::kSimple;
    Dims shape;  // Of one raw input.
    DType dtype = kFloat32;
    // One for all elements, or one for each channel of images or each index of an array's last axis. With none, inputs
    // stay as they are.
    std::vector<Scale> scales;
    double center_crop = 1;  // The share of each side of an image file that is kept.

    std::vector<Column> columns;  // Of a table.
    // Where the inputs lay in the training file, for files without a header: its columns' names, in order.
    std::vector<std::string> file_columns;
    char decimal = 0;          // The training file's decimal mark, if it showed one.
    char delimiter = 0;        // Of that file, if so: the mark holds for other files with this delimiter.
    bool allows_empty = true;  // Whether a number may be missing.
    int64_t horizon = 1;       // How many rows after a window's last its target lies.

    std::vector<Column> targets;       // The numbers to predict, or the column that held the classes.
    std::vector<std::string> classes;  // Labels are positions in this.
  };

  // Simple, with the shape [] and no target.
  Schema();
  // Fails if the fields contradict one another.
  explicit Schema(Fields fields);

  static Schema FromJson(const Json& json);
  // Has "kind", "shape" and "dtype", and "features" if an input is a flat list.
  Json ToJson() const;

  const Fields& fields() const;
  Kind kind() const { return fields().kind; }
  // Of one raw input, without the batch axis.
  const Dims& shape() const { return fields().shape; }
  DType dtype() const { return fields().dtype; }
  // Of one input as the network sees it.
  Dims prepared_shape() const;

  const std::vector<std::string>& classes() const { return fields().classes; }
  bool is_classifier() const { return !classes().empty(); }
  // The classes, or the numbers to predict. 0 if the schema says nothing about the target.
  int64_t outputs() const { return std::ssize(classes()) + (is_classifier() ? 0 : std::ssize(fields().targets)); }

  // From a batch of raw inputs, of any dtype, to what the network sees: f32, unless nothing is to be normalised.
  Tensor Prepare(const Tensor& x, Location where = Location::current()) const;
  // From the network's output to the user's units. Logits stay as they are; numbers become f64.
  Tensor Finish(const Tensor& output, Location where = Location::current()) const;
  // The mean over the batch: cross-entropy for labels i64[batch], or the squared error of numbers [batch, outputs] in
  // units of their standard deviation.
  Tensor Loss(const Tensor& output, const Tensor& y, Location where = Location::current()) const;

 private:
  class Impl;
  std::shared_ptr<const Impl> impl_;
};

// "simple", "table", "images" or "array".
std::string_view Name(Schema::Kind kind);

}  // namespace nnc

#endif  // MODELS_DATA_SCHEMA_H_
