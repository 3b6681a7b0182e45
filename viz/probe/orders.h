// What the viewers want of a run. The server's thread collects it, and the training thread follows it.

#ifndef VIZ_PROBE_ORDERS_H_
#define VIZ_PROBE_ORDERS_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>

#include "viz/record/records.h"

namespace nnc::probe {

// A viewer has a number of its own, and a recording counts as one.
using Watches = std::map<int, record::Watch>;
inline constexpr int kEveryone = -1;
inline constexpr int kRecording = 0;

struct Orders {
  bool is_watched() const { return !watches.empty(); }

  Watches watches;
  bool pause = false;
  // Counts of all changes, of viewers that have come, and of changed watches.
  int64_t version = 0;
  int64_t arrivals = 0;
  int64_t watch_changes = 0;
};

class OrderBook {
 public:
  void Arrive(int viewer);
  // Ends that viewer's pause.
  void Leave(int viewer);
  void Follow(int viewer, record::Watch watch);
  void Follow(int viewer, record::Control control);

  // Brings a copy up to date. While nothing changes, that is one load.
  void Refresh(Orders& copy);
  // Likewise, after waiting a while for a change.
  void Await(Orders& copy, std::chrono::milliseconds timeout);
  // Returns whether there is one, other than a recording.
  bool WaitForViewer(std::chrono::milliseconds timeout);
  // Whether a viewer has asked for one more step of a paused run. That counts as done.
  bool TakeStep();

 private:
  template <typename Edit>
  void Change(Edit edit);

  std::mutex mutex_;
  std::condition_variable changed_;
  Orders orders_;
  int paused_by_ = 0;
  int64_t steps_allowed_ = 0;
  std::atomic<int64_t> version_ = 0;
};

}  // namespace nnc::probe

#endif  // VIZ_PROBE_ORDERS_H_
