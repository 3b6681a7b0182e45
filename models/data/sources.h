// The kinds of data that dataset.h reads. Each can be studied for a schema, or read in the terms of one.

#ifndef MODELS_DATA_SOURCES_H_
#define MODELS_DATA_SOURCES_H_

#include <cmath>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/crc/crc32c.h"
#include "models/data/dataset.h"
#include "models/data/table.h"

namespace nnc::data {

using Notes = std::vector<std::string>;
using Rows = std::vector<int64_t>;

// Shared: sources.cc.

// The mean and the standard deviation. Sums run from the first value, so that a large offset costs no digits.
class Moments {
 public:
  void Add(double value) {
    if (count_++ == 0) first_ = value;
    sum_ += value - first_;
    squares_ += (value - first_) * (value - first_);
  }
  // Faster, and not to be mixed with Add.
  void AddBytes(std::span<const uint8_t> values);
  int64_t count() const { return count_; }
  Schema::Scale scale() const;

 private:
  int64_t count_ = 0;
  double first_ = 0;
  double sum_ = 0;
  double squares_ = 0;
};

struct Parts {
  Rows train;
  Rows test;
};

// Holds out a seeded share of the rows. With `labels`, i64 for all rows, it does so in each class, and each class keeps
// a row to train on. Both parts stay in the order of `rows`.
Parts HoldOut(const Rows& rows, const Tensor& labels, const DatasetOptions& options, std::string_view source);
Rows AllRows(int64_t count);

class Fingerprint {
 public:
  Fingerprint& Add(std::string_view text);
  Fingerprint& Add(const Tensor& contiguous);
  Fingerprint& Add(const Rows& rows);
  std::string ToString() const;

 private:
  absl::crc32c_t crc_{0};
};

void RequireNoTableOptions(const DatasetOptions& options, std::string_view source);

// "1 row", "3 rows".
std::string Count(int64_t count, std::string_view thing);
// "a", "b", "c" and 7 more.
std::string ListOfNames(const std::vector<std::string>& names);
// By value if all are numbers, and otherwise by their bytes.
void SortNames(std::vector<std::string>& names);

// Tables: table_data.cc.

// Whether the table that the schema was made from named its columns.
bool HadHeader(const Schema::Fields& fields);

// Settles `targets` and `classes`. `are_labels` says that whole numbers name classes, however many there are.
void StudyTargets(const Table& table, const std::vector<int>& columns, DatasetOptions::Task task, bool are_labels,
                  Schema::Fields& fields, Notes& notes);
void ScaleTargets(const Table& table, const std::vector<int>& columns, const Rows& rows, Schema::Fields& fields);
// With a row for each of the table's. Where the target is missing, the label is -1 or the number NaN.
Tensor EncodeTargets(const Table& table, const std::vector<int>& columns, const Schema::Fields& fields);

// Without `targets`, the options name one.
Dataset TableDataset(Table table, const DatasetOptions& options, std::vector<int> targets = {},
                     bool are_labels = false);
Dataset TableExamples(Table table, const Schema& schema);
InputData TableInputs(Table table, const Schema& schema);

// Arrays from npy and IDX files: array_data.cc.

struct Arrays {
  Examples examples;
  std::string x_source;
  std::string y_source;
  std::vector<std::string> classes;  // If set, the targets are positions in this.
};

// Of some rows of a contiguous tensor, for each index of the axis after the first, or of the last axis.
std::vector<Schema::Scale> ScalesOf(const Tensor& x, const Rows& rows, int64_t channels, bool channels_first);

Dataset ArrayDataset(Arrays arrays, const DatasetOptions& options);
Dataset ArrayExamples(Arrays arrays, const Schema& schema);
InputData ArrayInputs(const Tensor& x, const std::string& source, const Schema& schema);

// Folders of images: image_data.cc.

// In the order of their names, without hidden files and those that file managers leave.
std::vector<std::filesystem::directory_entry> VisibleEntries(const std::filesystem::path& folder);
// Whether there are images in its sub-folders.
bool HasImageClasses(const std::string& folder);
Dataset ImageDataset(const std::string& folder, const DatasetOptions& options);
Dataset ImageExamples(const std::string& folder, const Schema& schema, int64_t cache_bytes);
// Of a file, or of all under a folder.
InputData ImageInputs(const std::string& path, const Schema& schema);

// Fits each image to `fields` on all cores, and stacks them.
Tensor FitImages(int64_t count, const std::function<Tensor(int64_t)>& image, const Schema::Fields& fields);

}  // namespace nnc::data

#endif  // MODELS_DATA_SOURCES_H_
