// A data frame: a table of named columns whose cells are tensors, computed only when they are read.
//
//   nnc::Frame frame = nnc::Frame(paths.size())
//                          .With("y", labels)
//                          .Derive("x", [paths](nnc::Frame::Row& row) { return nnc::ReadImage(paths[row.index()]); })
//                          .Derive("x", [](nnc::Frame::Row& row) { return row["x"] / 255; });
//   auto [train, test] = frame.Shuffle(1).Split(0.8);
//   for (auto [x, y] : nnc::Loader(train, {.batch_size = 64})) step(x, y);
//
// A Frame never changes: each method gives a new one that shares the data. Any number of threads may read one, so its
// functions must be safe to call from several at once, and nothing may write to its tensors. Cells are on the CPU.

#ifndef MODELS_DATA_FRAME_H_
#define MODELS_DATA_FRAME_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "nnc/dynamic/tensor.h"

namespace nnc {

// Inputs and targets, with one example for each index of the first axis.
struct Examples {
  int64_t size() const { return x.size(0); }

  Tensor x;
  Tensor y;
};

// Random numbers that follow from a key alone, and cost nothing to set up. It is SplitMix64.
class KeyedRandom {
 public:
  explicit KeyedRandom(uint64_t key) : state_(key) {}

  // An independent stream for each `key`.
  KeyedRandom Fork(uint64_t key) const { return KeyedRandom(KeyedRandom(KeyedRandom(*this).Next() + key).Next()); }
  uint64_t Next();
  // From 0 up to but without `count`.
  int64_t Below(int64_t count) { return static_cast<int64_t>(Next() % count); }
  double Uniform(double low = 0, double high = 1);
  double Normal();
  void Shuffle(std::span<int64_t> items);

 private:
  uint64_t state_;
};

class Frame {
 public:
  class Row;
  using Function = std::function<Tensor(Row&)>;

  Frame() = default;
  // With rows, and no columns yet.
  explicit Frame(int64_t rows, Location where = Location::current());
  // With the columns "x" and, if it is defined, "y".
  explicit Frame(const Examples& examples, Location where = Location::current());

  int64_t size() const { return size_; }
  std::vector<std::string> names() const;

  // Adding columns. One with the name of an earlier column takes its place.

  // Its cells are the slices of `values` along the first axis.
  Frame With(std::string name, const Tensor& values, Location where = Location::current()) const&;
  Frame With(std::string name, const Tensor& values, Location where = Location::current()) &&;
  // `function` sees the columns that the frame has now.
  Frame Derive(std::string name, Function function) const&;
  Frame Derive(std::string name, Function function) &&;
  // A tuple: one call gives a cell for each name.
  Frame DeriveTuple(std::vector<std::string> names, std::function<std::vector<Tensor>(Row&)> function) const;
  // Applies tensor operations to each cell of a column.
  Frame Map(const std::string& name, std::function<Tensor(const Tensor&)> function,
            Location where = Location::current()) const;
  // The same number in every row.
  Frame Constant(std::string name, Number value, DType dtype = kFloat32) const;
  // Zeros of its own for each reading of a row, which later functions may write to.
  Frame Scratch(std::string name, const Dims& shape, DType dtype = kFloat32) const;
  // f32[classes] from the labels in the column `labels`.
  Frame OneHot(std::string name, const std::string& labels, int64_t classes,
               Location where = Location::current()) const;
  // The size of the first axis of each cell of `sequences`, as i64.
  Frame Lengths(std::string name, const std::string& sequences, Location where = Location::current()) const;
  // Cuts each cell of a padded column to the length that the column `lengths` gives.
  Frame Truncate(const std::string& name, const std::string& lengths, Location where = Location::current()) const;

  // Choosing rows.

  Frame Select(std::vector<int64_t> rows, Location where = Location::current()) const;
  Frame Slice(int64_t begin, int64_t end, Location where = Location::current()) const;
  // Reads what `keep` asks for of every row, now.
  Frame Filter(const std::function<bool(Row&)>& keep) const;
  Frame Shuffle(uint64_t seed) const;
  // The first `share` of the rows, rounded, and the rest.
  std::pair<Frame, Frame> Split(double share, Location where = Location::current()) const;

  // Joining rows.

  // Sliding windows: row i holds rows [i * stride, i * stride + length) of each column, stacked. Nothing is copied.
  Frame Windows(int64_t length, int64_t stride = 1, Location where = Location::current()) const;
  // One column, with a cell for each `count` rows in turn. The last group may be smaller.
  Frame Reduce(std::string name, int64_t count, std::function<Tensor(std::span<Row>)> function,
               Location where = Location::current()) const;

  // Reading. A Loader does so in batches and ahead of time.

  // The frame must outlive the row. `random` settles what its functions draw.
  Row At(int64_t row, KeyedRandom random = KeyedRandom(0), Location where = Location::current()) const;
  // A whole column, stacked.
  Tensor Collect(std::string_view name, Location where = Location::current()) const;

  // A column that lies in memory. The cell of row i is values[rows ? rows[i] : i], and is contiguous.
  struct Stored {
    Tensor values;  // Undefined for a derived column.
    const int64_t* rows = nullptr;
  };
  Stored FindStored(std::string_view name, Location where = Location::current()) const;

 private:
  struct Source;
  struct Column {
    std::string name;
    std::shared_ptr<const Source> source;
    int field = 0;                                     // Of a tuple.
    std::shared_ptr<const std::vector<int64_t>> rows;  // The source's row for each of ours. Null if they are the same.
  };

  // Among the first `visible` columns.
  int Find(std::string_view name, int visible) const;
  void Require(std::string_view name, Location where) const;
  // Each row is made of up to `length` of this frame's.
  Function OfGroups(int64_t length, int64_t stride, std::function<Tensor(std::span<Row>)> function) const;

  int64_t size_ = 0;
  std::vector<Column> columns_;  // Those that were replaced stay, for the functions that read them.
};

// One row of a frame. Each cell is computed at most once.
class Frame::Row {
 public:
  Tensor operator[](std::string_view name);
  // Within a column's function, the row's position in the frame to which that column was added.
  int64_t index() const;
  // Within a column's function, draws that depend only on the loader's seed, the epoch, index() and the column.
  KeyedRandom random() const;

 private:
  friend class Frame;
  Row(const Frame& frame, int64_t row, KeyedRandom random);

  const Frame* frame_;
  int64_t row_;
  KeyedRandom random_;
  int deriving_;  // The column whose function is running, or one past the last.
  std::vector<Tensor> cells_;
};

// Text as a cell, u8[bytes], and back.
Tensor TextCell(std::string_view text);
std::string CellText(const Tensor& cell, Location where = Location::current());

// For sequences that are padded to `length`: bool[batch, length], true for what is not padding,
Tensor PaddingMask(const Tensor& lengths, int64_t length, Location where = Location::current());
// and bool[batch, length, length], true where neither the query nor the key is.
Tensor AttentionMask(const Tensor& lengths, int64_t length, Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_DATA_FRAME_H_
