// From the user's files to examples: a CSV file, npy files, a folder of images or a folder of IDX files.
//
//   const nnc::Dataset data = nnc::ReadDataset("houses.csv", {.target = "price"});
//   for (auto [x, y] : nnc::Loader(data.train)) {
//     optimizer.Minimize(data.schema.Loss(model(data.schema.Prepare(x)), y));
//   }
//   Tensor new_houses = nnc::ReadInputs("new.csv", data.schema).x;
//
// docs/data.md gives the rules by which files are understood. A file that does not fit them is an Error.

#ifndef MODELS_DATA_DATASET_H_
#define MODELS_DATA_DATASET_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "models/data/augment.h"
#include "models/data/csv.h"
#include "models/data/frame.h"
#include "models/data/schema.h"
#include "models/io/json.h"

namespace nnc {

struct DatasetOptions {
  enum class Task : uint8_t { kAuto, kClassify, kRegress };
  enum class Empty : uint8_t { kMean, kDrop, kError };

  // From a configuration's "data" object, whose keys are named like the members. Null gives the defaults.
  static DatasetOptions FromJson(const Json& json);

  std::string path;  // Where the configuration says that the data is. ReadDataset does not look at it.
  std::string test;  // Data to test on, in place of a held-out share.
  // From "kind": "simple" with "features" or "shape", and perhaps "classes": inputs described without a file. A data
  // set's inputs must then have this shape as the network sees them.
  std::optional<Schema> simple;

  double held_out = 0.2;  // The share to test on, unless the data has a test part.
  uint64_t seed = 0;      // Of the choice of that share.
  bool normalize = true;
  Task task = Task::kAuto;

  // Tables.
  std::string target;                   // By default, the last column.
  std::vector<std::string> inputs;      // By default, all other columns but identifiers and free text.
  std::vector<std::string> ignore;      // Columns to leave out.
  std::vector<std::string> categories;  // Columns to take as categories, whatever they hold.
  Empty empty = Empty::kMean;           // What becomes of a row in which a number is missing.
  int64_t window = 0;                   // If positive, an input is this many rows in a row, with the target's past.
  int64_t horizon = 1;                  // How many rows after a window's last its target lies.
  CsvOptions csv;

  // Images.
  int64_t height = 0;  // "image_size" is one number, or [height, width]. By default it follows the files.
  int64_t width = 0;
  int channels = 0;  // 1 or 3. By default it follows the files.
  double center_crop = 1;
  int64_t cache_bytes = int64_t{2} << 30;  // Images that take more than this are decoded anew in each epoch.
  AugmentOptions augment;                  // Of the training part.
};

// Each frame has the columns "x", a raw input as the schema describes it, and "y", an i64 label or f64[outputs].
struct Dataset {
  Frame train;
  Frame test;  // Has no rows if held_out is 0.
  Schema schema;
  bool is_held_out = false;        // Whether `test` was split off here, so that it may be used to stop early.
  std::string fingerprint;         // Differs if the examples, their split or the schema do.
  std::vector<std::string> notes;  // What was decided and left out, in short sentences for the user.
};

Dataset ReadDataset(const std::string& path, const DatasetOptions& options = {}, Location where = Location::current());

// The Fashion-MNIST sample that is part of the library (see mnist.h), with its class names.
Dataset SampleDataset(const DatasetOptions& options = {}, Location where = Location::current());

// All the examples at `path`, or its test part if it has one, in the terms of a trained model. Sets `test`, `schema`
// and `notes`.
Dataset ReadExamples(const std::string& path, const Schema& schema, Location where = Location::current());

struct InputData {
  Tensor x;                        // [count, schema.shape()...] of schema.dtype(), on the CPU.
  std::vector<std::string> files;  // Of each image.
  std::vector<std::string> notes;
};

// An input for each row of a CSV, npy or IDX file, for an image, or for each image under a folder. Columns are matched
// by name, and others are ignored.
InputData ReadInputs(const std::string& path, const Schema& schema, Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_DATA_DATASET_H_
