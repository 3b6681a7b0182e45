// Random numbers. Each element is a function of the seed, the number of earlier draws and its row-major position, so
// eager and compiled code draw the same, on every device and with any number of threads.
//
//   nnc::Seed(7);
//   Tensor noise = Randn({64, 100});
//   Generator own(42);
//   Tensor order = RandPerm(1000, Device::Cpu(), own);

#ifndef NNC_OPS_RANDOM_H_
#define NNC_OPS_RANDOM_H_

#include <cstdint>
#include <vector>

#include "nnc/dynamic/tensor.h"

namespace nnc {

// One thread uses it at a time. It counts its draws on each device apart.
class Generator {
 public:
  explicit Generator(uint64_t seed = 0) : seed_(seed) {}
  Generator(Generator&&) = default;
  Generator& operator=(Generator&&) = default;

  // Starts afresh.
  void Seed(uint64_t seed);

  // The variable i64[2] that holds the seed and the count of draws: save it, and restore it with CopyFrom. While
  // Initializing::active(), that of a second stream of the same seed.
  Tensor state(Device device = DefaultDevice());

 private:
  struct Streams {
    Tensor usual;
    Tensor initializing;
    // A compiled function runs on one device, so a seed set inside one is written when the stream is next used.
    bool awaits_seed = false;
  };

  uint64_t seed_;
  std::vector<Streams> devices_;
};

// The calling thread's own, which starts with seed 0.
Generator& DefaultGenerator();
void Seed(uint64_t seed);

// Uniform in [0, 1), and standard normal.
Tensor Rand(const Dims& shape, TensorOptions options = {}, Generator& generator = DefaultGenerator(),
            Location where = Location::current());
Tensor Randn(const Dims& shape, TensorOptions options = {}, Generator& generator = DefaultGenerator(),
             Location where = Location::current());

struct RandIntOptions {
  DType dtype = kInt64;
  Device device = DefaultDevice();
};

// Uniform over the integers in [low, high).
Tensor RandInt(int64_t low, int64_t high, const Dims& shape, RandIntOptions options = {},
               Generator& generator = DefaultGenerator(), Location where = Location::current());
// The integers in [0, count), shuffled, as i64.
Tensor RandPerm(int64_t count, Device device = DefaultDevice(), Generator& generator = DefaultGenerator(),
                Location where = Location::current());

// Write the elements of `target`, uniform in [low, high) or normal, and return it.
Tensor FillUniform(const Operand& target, double low = 0, double high = 1, Generator& generator = DefaultGenerator());
Tensor FillNormal(const Operand& target, double mean = 0, double std = 1, Generator& generator = DefaultGenerator());

struct MultinomialOptions {
  bool replacement = false;
};

// `count` indices, as i64, from each row of `weights` [C] or [N, C]. Weights need not sum to 1, but it is an error if
// one is negative or not finite, or if too few are positive.
Tensor Multinomial(const Operand& weights, int64_t count, MultinomialOptions options = {},
                   Generator& generator = DefaultGenerator());

namespace functional {

struct DropoutOptions {
  double p = 0.5;
  bool training = true;
};

// In training, zeroes each element with probability p and scales the others by 1 / (1 - p). Otherwise returns x.
Tensor Dropout(const Operand& x, DropoutOptions options = {}, Generator& generator = DefaultGenerator());

}  // namespace functional
}  // namespace nnc

#endif  // NNC_OPS_RANDOM_H_
