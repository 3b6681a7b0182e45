// Batches of examples or of a frame, shuffled anew in each epoch and made ahead of time on other threads.
//
//   nnc::Loader loader({images, labels}, {.batch_size = 128});
//   for (int epoch = 0; epoch < 3; ++epoch) {
//     for (auto [x, y] : loader) step(x, y);
//   }
//
// A batch is a function of the seed, the epoch and its index alone, whatever the number of workers. Batches keep the
// data's dtype. Leave images as u8 and convert them in the compiled step, where it costs next to nothing.

#ifndef MODELS_DATA_LOADER_H_
#define MODELS_DATA_LOADER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "models/data/frame.h"
#include "nnc/dynamic/tensor.h"

namespace nnc {

struct RowRange {
  int64_t begin;
  int64_t size;
};

// A rank's share of a batch. The first ranks get a row more if need be. Batch norm cannot train on a single row, so the
// last ranks get none rather than one: over two ranks, 5 rows are 3 + 2, and 3 rows are 3 + 0.
RowRange ShareOf(int64_t rows, int rank, int ranks);

struct LoaderOptions {
  int64_t batch_size = 128;  // Over all ranks.
  bool shuffle = true;
  uint64_t seed = 0;       // The order and the augmentation are functions of this and the epoch alone.
  bool drop_last = false;  // Otherwise the last batch may be smaller than the others.
  Device device = DefaultDevice();

  // Only this rank's share of each batch is read. See ShareOf.
  int rank = 0;
  int ranks = 1;

  std::vector<std::string> columns;  // By default "x" and "y" if the frame has "x", and otherwise all.
  int workers = 0;                   // By default 1 for data in memory, and otherwise ThreadCount(), up to 16.

  // If set, cells may differ in their first axis, and are filled up with this to the longest in the batch,
  std::optional<Number> pad;
  int64_t pad_to_multiple = 1;  // rounded up to a multiple of this, so that a compiled step meets few shapes.
  std::string bucket_by;        // A column of lengths. Rows of about the same length then share a batch.
};

// One thread uses it at a time, and nothing may write to the data while it lives. Batches own their memory. What a
// frame's function throws is thrown when its batch is asked for. For data in memory, a steady epoch allocates nothing.
class Loader {
 public:
  explicit Loader(const Examples& examples, const LoaderOptions& options = {}, Location where = Location::current());
  explicit Loader(const Frame& frame, const LoaderOptions& options = {}, Location where = Location::current());
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader();

  // The number of batches in an epoch.
  int64_t size() const;
  // The number of rows in a batch, over all ranks.
  int64_t BatchSize(int64_t index, Location where = Location::current()) const;

  // The first two columns of any batch of any epoch. Asking for them in order is fastest.
  Examples Batch(int64_t epoch, int64_t index, Location where = Location::current());
  // All its columns.
  std::vector<Tensor> Columns(int64_t epoch, int64_t index, Location where = Location::current());
  // The batch shared out among replicas as among ranks, with each part on its replica's device.
  std::vector<Examples> Shares(int64_t epoch, int64_t index, std::span<const Device> devices,
                               Location where = Location::current());

  // A cursor over the columns of one epoch's batches, which starts at epoch 0. Past the last batch there is nothing.
  std::optional<std::vector<Tensor>> Next(Location where = Location::current());
  std::optional<std::vector<Tensor>> Peek(Location where = Location::current());
  void Reset(int64_t epoch = 0) { cursor_ = {.epoch = epoch}; }

  struct Iterator {
    Examples operator*() const { return loader->Batch(epoch, index); }
    Iterator& operator++() {
      ++index;
      return *this;
    }
    bool operator==(const Iterator& other) const { return index == other.index; }

    Loader* loader;
    int64_t epoch;
    int64_t index;
  };
  // Each loop over the loader is the next epoch, counting from 0.
  Iterator begin() { return {this, next_epoch_++, 0}; }
  Iterator end() { return {this, next_epoch_, size()}; }

 private:
  class Impl;
  struct Cursor {
    int64_t epoch = 0;
    int64_t index = 0;
  };

  std::unique_ptr<Impl> impl_;
  int64_t next_epoch_ = 0;
  Cursor cursor_;
};

}  // namespace nnc

#endif  // MODELS_DATA_LOADER_H_
