#include "viz/probe/orders.h"

#include <algorithm>
#include <utility>

namespace nnc::probe {

using record::Control;

template <typename Edit>
void OrderBook::Change(Edit edit) {
  const std::scoped_lock lock(mutex_);
  edit();
  version_ = ++orders_.version;
  changed_.notify_all();
}

void OrderBook::Arrive(int viewer) {
  Change([&] {
    orders_.watches.try_emplace(viewer);
    ++orders_.arrivals;
  });
}

void OrderBook::Leave(int viewer) {
  Change([&] {
    orders_.watches.erase(viewer);
    orders_.pause &= paused_by_ != viewer;
  });
}

void OrderBook::Follow(int viewer, record::Watch watch) {
  Change([&] {
    orders_.watches[viewer] = std::move(watch);
    ++orders_.watch_changes;
  });
}

void OrderBook::Follow(int viewer, Control control) {
  Change([&] {
    steps_allowed_ = control == Control::kRunOneStep && orders_.pause ? steps_allowed_ + 1 : 0;
    orders_.pause = control != Control::kResume;
    paused_by_ = viewer;
  });
}

void OrderBook::Refresh(Orders& copy) {
  if (copy.version == version_) return;
  const std::scoped_lock lock(mutex_);
  copy = orders_;
}

void OrderBook::Await(Orders& copy, std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  if (changed_.wait_for(lock, timeout, [&] { return copy.version != orders_.version; })) copy = orders_;
}

bool OrderBook::WaitForViewer(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  // A deadline must fit the clock.
  return changed_.wait_for(lock, std::min<std::chrono::milliseconds>(timeout, std::chrono::years(100)),
                           [&] { return orders_.watches.size() > orders_.watches.count(kRecording); });
}

bool OrderBook::TakeStep() {
  const std::scoped_lock lock(mutex_);
  if (steps_allowed_ == 0) return false;
  --steps_allowed_;
  return true;
}

}  // namespace nnc::probe
