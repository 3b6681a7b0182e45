// Ways to wait that cost microseconds when the wait is short, and no core when it is long.

#ifndef NNC_DISTRIBUTED_INTERNAL_WAITING_H_
#define NNC_DISTRIBUTED_INTERNAL_WAITING_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

namespace nnc::distributed {

using Clock = std::chrono::steady_clock;

// Asks until the condition holds, for about that long. The thread that it waits for may need this core, so it soon
// offers it between two askings.
template <typename Condition>
bool Spin(const Condition& holds, Clock::duration patience) {
  constexpr std::chrono::microseconds kKeepsCore{3};
  if (holds()) return true;
  for (const Clock::time_point start = Clock::now(); !holds();) {
    const Clock::duration waited = Clock::now() - start;
    if (waited > patience) return false;
    if (waited > kKeepsCore) std::this_thread::yield();
  }
  return true;
}

// For a condition that nothing announces. False if the deadline passes first.
template <typename Condition>
bool Poll(const Condition& holds, Clock::time_point deadline) {
  if (Spin(holds, std::chrono::milliseconds(50))) return true;
  while (!holds()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return true;
}

// For a condition on sequentially consistent atomics, whose writers ring after each change.
class Doorbell {
 public:
  // False if the deadline passes first.
  template <typename Condition>
  bool Await(const Condition& holds, std::optional<Clock::time_point> deadline = {}) {
    // Several times what it costs to wake a thread.
    if (Spin(holds, std::chrono::microseconds(250))) return true;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    if (!deadline) rung_.wait(lock, holds);
    const bool held = !deadline || rung_.wait_until(lock, *deadline, holds);
    --sleepers_;
    return held;
  }

  void Ring() {
    if (sleepers_ == 0) return;
    const std::scoped_lock lock(mutex_);
    rung_.notify_all();
  }

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable rung_;
};

}  // namespace nnc::distributed

#endif  // NNC_DISTRIBUTED_INTERNAL_WAITING_H_
