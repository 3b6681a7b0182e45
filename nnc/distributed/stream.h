// Stream: a queue whose work runs in order, on a thread of its own, while the caller goes on.
//
//   nnc::Stream stream;
//   stream.Post([&] { weights.Fill(0); });
//   std::future<Tensor> y = stream.Enqueue([&] { return model(x); });
//   other.WaitFor(stream.Record());  // What is queued on `other` from here on follows both.
//   stream.Wait();
//
// The work is any code, so a callback is just more work. It has the stream's tape, modes and default generator, not
// the caller's. Once work has thrown, what follows is skipped until Wait has rethrown the error.
//
// Any thread may queue work. Until that has run, no other thread may use what it writes, or write what it uses.

#ifndef NNC_DISTRIBUTED_STREAM_H_
#define NNC_DISTRIBUTED_STREAM_H_

#include <exception>
#include <functional>
#include <future>
#include <memory>
#include <type_traits>
#include <utility>

#include "nnc/core/device.h"
#include "nnc/core/error.h"
#include "nnc/core/threads.h"

namespace nnc {

// A point in a stream. It is reached when the work before it has ended, on the device too.
class Event {
 public:
  bool IsReached() const;
  // Rethrows the error that its stream had at that point.
  void Wait() const { reached_.get(); }

 private:
  friend class Stream;
  explicit Event(std::shared_future<void> reached) : reached_(std::move(reached)) {}

  std::shared_future<void> reached_;
};

struct StreamOptions {
  // The DefaultDevice() of its work, and the device that waiting waits for.
  Device device = DefaultDevice();
  // The ThreadCount() of its work.
  int threads = ThreadCount();
};

class Stream {
 public:
  explicit Stream(StreamOptions options = {}, Location where = Location::current());
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  // Finishes the work. Only Wait, a future or an event reports an error.
  ~Stream();

  Device device() const;

  // The future holds the result, or the error that the work threw or was skipped for.
  template <typename Work>
  auto Enqueue(Work work) {
    using Result = std::decay_t<std::invoke_result_t<Work&>>;
    const auto promise = std::make_shared<std::promise<Result>>();
    std::future<Result> future = promise->get_future();
    Push(
        [promise, shared = std::make_shared<Work>(std::move(work))] {
          if constexpr (std::is_void_v<Result>) {
            (*shared)();
            promise->set_value();
          } else {
            promise->set_value((*shared)());
          }
        },
        [promise](const std::exception_ptr& error) { promise->set_exception(error); });
    return future;
  }

  // Without a future. Given std::ref(work), or a lambda that captures at most two pointers or references, a steady
  // loop of Post and Wait allocates nothing.
  void Post(std::function<void()> work) { Push(std::move(work), nullptr); }

  Event Record();
  // Holds back later work until the event is reached. The event's error becomes this stream's.
  void WaitFor(Event event);

  // Returns once all that was queued has ended, on the device too. Rethrows the first error since the last Wait.
  void Wait(Location where = Location::current());

 private:
  void Push(std::function<void()> work, std::function<void(const std::exception_ptr&)> on_error);

  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace nnc

#endif  // NNC_DISTRIBUTED_STREAM_H_
