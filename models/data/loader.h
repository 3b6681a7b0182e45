// Batches of a data set, shuffled anew in each epoch and gathered ahead of time on a thread.
//
//   nnc::Loader loader({images, labels}, {.batch_size = 128});
//   for (int epoch = 0; epoch < 3; ++epoch) {
//     for (auto [x, y] : loader) step(x, y);
//   }
//
// Batches keep the data's dtype. Leave images as u8 and convert them in the compiled step, where it costs next to
// nothing.

#ifndef MODELS_DATA_LOADER_H_
#define MODELS_DATA_LOADER_H_

#include <cstdint>
#include <memory>

#include "nnc/dynamic/tensor.h"

namespace nnc {

// Inputs and targets, with one example for each index of the first axis.
struct Examples {
  int64_t size() const { return x.size(0); }

  Tensor x;
  Tensor y;
};

struct LoaderOptions {
  int64_t batch_size = 128;
  bool shuffle = true;
  uint64_t seed = 0;       // The order is a function of this and the epoch alone.
  bool drop_last = false;  // Otherwise the last batch may be smaller than the others.
  Device device = DefaultDevice();
};

// One thread uses it at a time, and nothing may write to the examples while it lives. Batches own their memory.
class Loader {
 public:
  explicit Loader(const Examples& examples, const LoaderOptions& options = {}, Location where = Location::current());
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader();

  // The number of batches in an epoch.
  int64_t size() const;
  // Any batch of any epoch. Asking for them in order is fastest.
  Examples Batch(int64_t epoch, int64_t index, Location where = Location::current());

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
  std::unique_ptr<Impl> impl_;
  int64_t next_epoch_ = 0;
};

}  // namespace nnc

#endif  // MODELS_DATA_LOADER_H_
