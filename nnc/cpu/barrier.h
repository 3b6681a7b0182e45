// Where the threads of a team wait for each other. Unlike OpenMP's, it makes no system call while they keep up, and it
// soon goes to sleep when one of them has lost its core to another program.

#ifndef NNC_CPU_BARRIER_H_
#define NNC_CPU_BARRIER_H_

#include <atomic>
#include <chrono>

#include "nnc/core/host_pool.h"

namespace nnc::cpu {

class alignas(kHostAlignment) Barrier {
 public:
  void Wait(int threads) {
    const unsigned round = round_.load(std::memory_order_relaxed);
    if (arrived_.fetch_add(1, std::memory_order_acq_rel) + 1 == threads) {
      arrived_.store(0, std::memory_order_relaxed);
      round_.store(round + 1);
      round_.notify_all();
      return;
    }
    const auto deadline = std::chrono::steady_clock::now() + kMaxSpin;
    while (round_.load(std::memory_order_acquire) == round) {
      if (std::chrono::steady_clock::now() > deadline) round_.wait(round);
    }
  }

 private:
  // Several times what it costs to wake a thread.
  static constexpr std::chrono::microseconds kMaxSpin{250};

  std::atomic<int> arrived_ = 0;
  std::atomic<unsigned> round_ = 0;
};

}  // namespace nnc::cpu

#endif  // NNC_CPU_BARRIER_H_
