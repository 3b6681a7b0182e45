// Random programs with views, writes, broadcasts, reductions, contractions and odd sizes. A seed gives the same program
// and data on every device and in every mode.

#ifndef TESTS_RANDOM_GRAPHS_RANDOM_PROGRAM_H_
#define TESTS_RANDOM_GRAPHS_RANDOM_PROGRAM_H_

#include <cstdint>
#include <vector>

#include "nnc/dynamic/tensor.h"

namespace nnc::test {

class RandomProgram {
 public:
  // Makes the data, on the default device. A smooth program has derivatives that finite differences can check.
  RandomProgram(uint32_t seed, DType dtype, bool is_smooth = false);

  const std::vector<Tensor>& parameters() const { return parameters_; }

  // Returns a loss, and some of the values on the way to it. Also writes to lasting state.
  std::vector<Tensor> Forward();
  // Forward, then the parameters' gradients and an update of them in place. Returns all that it can be judged by.
  std::vector<Tensor> Step();

 private:
  uint32_t seed_;
  bool is_smooth_;
  std::vector<Tensor> parameters_;
  std::vector<Tensor> state_;
};

// From NNC_RANDOM_SEEDS if that is set, for a longer search.
uint32_t SeedCount(uint32_t by_default);

}  // namespace nnc::test

#endif  // TESTS_RANDOM_GRAPHS_RANDOM_PROGRAM_H_
