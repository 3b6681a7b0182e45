#include "nnc/distributed/stream.h"

#include <atomic>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nnc/core/provenance.h"
#include "nnc/cuda/devices.h"
#include "nnc/distributed/internal/waiting.h"

namespace nnc {

class Stream::Impl {
 public:
  struct Job {
    // Runs unless an error is pending.
    std::function<void()> work;
    // Runs if one is pending after that.
    std::function<void(const std::exception_ptr&)> on_error;
  };

  explicit Impl(const StreamOptions& options) : options_(options), thread_([this] { Serve(); }) {}

  ~Impl() {
    is_closing_ = true;
    has_work_.Ring();
    thread_.join();
  }

  Device device() const { return options_.device; }

  // Returns how many jobs there have been.
  int64_t Push(Job job) {
    std::unique_lock lock(mutex_);
    queue_.push_back(std::move(job));
    const int64_t ticket = ++queued_;
    lock.unlock();
    has_work_.Ring();
    return ticket;
  }

  // The error is taken on the stream's thread, so that it falls between two jobs whoever else queues or waits. A GPU
  // reports a bad index to the thread that caused it, so that thread also waits for the device.
  void Wait() {
    if (std::this_thread::get_id() == thread_.get_id()) Fail("stream: work cannot wait for its own stream");
    std::exception_ptr error;
    const auto take_error = [&](const std::exception_ptr& /*pending*/) {
      error = std::exchange(error_, nullptr);
      try {
        cuda::Wait(device());
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): Only the first error counts.
      }
    };
    const int64_t ticket = Push({[this] { cuda::Wait(device()); }, take_error});
    has_finished_.Await([&] { return finished_ >= ticket; });
    if (error) std::rethrow_exception(error);
  }

 private:
  // With room from the start, or whether a short loop allocates would depend on timing.
  static std::vector<Job> EmptyQueue() {
    std::vector<Job> jobs;
    jobs.reserve(64);
    return jobs;
  }

  void Serve() {
    const OnDevice on_device(options_.device);
    SetThreadCount(options_.threads);
    std::vector<Job> jobs = EmptyQueue();
    while (true) {
      has_work_.Await([&] { return queued_ > finished_ || is_closing_; });
      {
        const std::scoped_lock lock(mutex_);
        jobs.swap(queue_);
      }
      if (jobs.empty()) return;
      for (Job& job : jobs) {
        Run(job);
        job = {};
        ++finished_;
        has_finished_.Ring();
      }
      jobs.clear();
    }
  }

  void Run(const Job& job) {
    try {
      if (!error_) job.work();
    } catch (...) {
      error_ = std::current_exception();
    }
    if (error_ && job.on_error) job.on_error(error_);
  }

  StreamOptions options_;
  std::mutex mutex_;
  std::vector<Job> queue_ = EmptyQueue();
  std::atomic<int64_t> queued_ = 0;
  std::atomic<int64_t> finished_ = 0;
  std::atomic<bool> is_closing_ = false;
  distributed::Doorbell has_work_;
  distributed::Doorbell has_finished_;
  std::exception_ptr error_;  // The stream's thread alone uses it.
  std::thread thread_;
};

bool Event::IsReached() const { return reached_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }

Stream::Stream(StreamOptions options, Location where) {
  const CallSite site(where);
  if (options.threads < 1 || options.threads > kMaxThreads) {
    Fail(absl::StrCat("stream: the thread count must be from 1 to ", kMaxThreads, ", not ", options.threads));
  }
  impl_ = std::make_unique<Impl>(options);
}

Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;
Stream::~Stream() = default;

Device Stream::device() const { return impl_->device(); }

Event Stream::Record() {
  return Event(Enqueue([device = device()] { cuda::Wait(device); }).share());
}

void Stream::WaitFor(Event event) {
  Post([event = std::move(event)] { event.Wait(); });
}

void Stream::Wait(Location where) {
  const CallSite site(where);
  impl_->Wait();
}

void Stream::Push(std::function<void()> work, std::function<void(const std::exception_ptr&)> on_error) {
  impl_->Push({std::move(work), std::move(on_error)});
}

}  // namespace nnc
