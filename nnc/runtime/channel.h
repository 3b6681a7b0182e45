// How a plan, or eager code, reaches the other ranks. nnc/distributed implements it for threads, processes and GPUs.

#ifndef NNC_RUNTIME_CHANNEL_H_
#define NNC_RUNTIME_CHANNEL_H_

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>

#include "nnc/runtime/backend.h"

namespace nnc::runtime {

// The elements of one tensor, on the rank's device.
struct Segment {
  int64_t bytes() const { return count * SizeOf(dtype); }

  std::byte* data = nullptr;
  DType dtype = kFloat32;
  int64_t count = 0;
};

inline constexpr int kMaxSegments = 64;

// One rank's end. All ranks start the same buckets in the same order, but each may wait when it likes.
class Channel {
 public:
  virtual ~Channel() = default;

  // Begins a collective, in place, on a bucket of up to kMaxSegments. Their memory is the channel's until Wait or Abort
  // has returned; so whoever meets an exception in between, one of these methods' included, must call Abort.
  virtual void Start(const CollectiveCall& call, std::span<const Segment> bucket) = 0;
  // Moves the started collectives on, without waiting. Wait reports what goes wrong.
  virtual void Progress() noexcept {}
  // Returns when all that were started have their results. It has a deadline.
  virtual void Wait() = 0;
  // Makes all ranks' collectives throw the first such cause. Once it returns, nothing touches this rank's segments. Any
  // thread may call it.
  virtual void Abort(std::exception_ptr cause) noexcept = 0;
};

// Runs the step.
void Communicate(const Plan& plan, const Collective& step, const Bindings& bindings);

// For a run that has failed, before its memory is released.
void AbortCollectives(const Plan& plan, const std::exception_ptr& cause);

}  // namespace nnc::runtime

#endif  // NNC_RUNTIME_CHANNEL_H_
