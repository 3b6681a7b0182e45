// Gradients. Operations on tensors that require a gradient are recorded on the calling thread's tape, and stay there
// only while a live tensor feeds them and a live tensor depends on them.
//
//   Tensor dy_dx = Grad(y, x);        // Keeps the history, so it can be repeated,
//   Tensor d2y_dx2 = Grad(dy_dx, x);  // and is itself recorded unless inside NoGrad.
//
// A view is the same elements as its variable, so its gradient is that view of the variable's gradient. A variable that
// has been written has the gradient of its present value; a parameter that was written only after its use, that of the
// value that was used.

#ifndef NNC_DYNAMIC_AUTOGRAD_H_
#define NNC_DYNAMIC_AUTOGRAD_H_

#include <cstdint>
#include <span>
#include <vector>

#include "nnc/dynamic/tensor.h"

namespace nnc {

namespace internal {
class Region;
inline constinit thread_local bool grad_enabled = true;
}  // namespace internal

inline bool GradEnabled() { return internal::grad_enabled; }

// Nothing goes on this thread's tape while it lives. A write then changes a variable's bytes but not its history, which
// is how parameters are updated.
class NoGrad {
 public:
  NoGrad() : outer_(internal::grad_enabled) { internal::grad_enabled = false; }
  ~NoGrad() { internal::grad_enabled = outer_; }
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

 private:
  bool outer_;
};

// Trades time for memory: the tape keeps no result of the operations that run while it lives, and backward computes
// them again. It repeats the operations and not your code, so random draws are the same and no write happens twice.
//
//   for (const Module& block : blocks) {
//     const nnc::Recompute recompute;
//     h = block(h);
//   }
//
// One inside another does nothing. Around a compiled function, it does not reach into that.
class Recompute {
 public:
  Recompute();
  ~Recompute();
  Recompute(const Recompute&) = delete;
  Recompute& operator=(const Recompute&) = delete;

 private:
  internal::Region* region_ = nullptr;
};

// The gradient of the sum of outputs[i] * upstreams[i] for each input, which may be a parameter or an intermediate
// result. Upstreams default to ones. An input that the outputs do not depend on gets zeros.
std::vector<Tensor> Grad(const std::vector<Tensor>& outputs, const std::vector<Tensor>& inputs,
                         const std::vector<Tensor>& upstreams = {}, Location where = Location::current());
Tensor Grad(const Tensor& output, const Tensor& input, const Tensor& upstream = {},
            Location where = Location::current());

// Adds the gradient to `destination` in place, off the tape. An undefined destination becomes the gradient.
void AddGrad(const Tensor& output, const Tensor& input, Tensor& destination, const Tensor& upstream = {},
             Location where = Location::current());

// As Tensor::Backward, but for these parameters only. Frozen ones, and those that `output` does not depend on, are left
// as they are.
void Backward(const Tensor& output, std::span<const Tensor> parameters, Location where = Location::current());

// What this thread's tape holds.
struct LiveCounts {
  int64_t operations = 0;
  int64_t tensors = 0;

  friend bool operator==(const LiveCounts&, const LiveCounts&) = default;
};
LiveCounts TapeCounts();

}  // namespace nnc

#endif  // NNC_DYNAMIC_AUTOGRAD_H_
