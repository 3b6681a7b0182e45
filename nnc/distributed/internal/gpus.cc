// Collectives among GPUs. NCCL would hang on ranks that disagree or are absent, so they first meet on the host, and the
// host watches it for failures and the deadline.

#include <mutex>
#include <utility>

#include "nnc/cuda/devices.h"
#include "nnc/cuda/plugin.h"
#include "nnc/distributed/internal/bucket.h"
#include "nnc/distributed/internal/transport.h"
#include "nnc/distributed/internal/waiting.h"

namespace nnc::distributed {
namespace {

class GpuTransport final : public Transport {
 public:
  explicit GpuTransport(Connection host) : host_(std::move(host)) {}

  void Start(const CollectiveCall& call, std::span<const Segment> bucket) override {
    if (!std::exchange(has_connected_, true)) Connect();
    // A GPU reports a bad index late, and sends meaningless sums until then. So no rank completes a list before all
    // have looked. The last bucket has to wait for the GPU's work in any case. It may be an empty one.
    for (const Segment& segment : bucket) bytes_of_list_ += segment.bytes();
    if (bytes_of_list_ == call.bytes || bucket.empty()) cuda::Wait(host_.device);
    if (bytes_of_list_ == call.bytes) bytes_of_list_ = 0;
    Meet(call);
    Await([&] {
      if (!link_->IsReady()) return false;
      if (!bucket.empty()) link_->Launch(call, bucket);
      return true;
    });
    has_launched_ |= !bucket.empty();
    // Every rank's NCCL must have queued it before any goes on. Loading code or freeing memory waits for the GPU, and
    // so for this bucket, and meanwhile the driver may hold up another thread's launch.
    Await([&] { return link_->IsReady(); });
    Meet(call);
  }

  void Wait() override {
    Await([&] { return link_->IsReady() && link_->IsDone(); });
    // An aborted kernel stops waiting for its terms, and may pass on whatever it has. Its rank has told the others
    // first.
    if (std::exchange(has_launched_, false)) Check();
  }

  void Abort(std::exception_ptr cause) noexcept override {
    host_.transport->Abort(std::move(cause));
    Disconnect();
  }

  void Check() override { host_.transport->Check(); }

  void Close() noexcept override {
    host_.transport->Close();
    Disconnect();
  }

 private:
  // At the first collective, which is when each rank is on a thread of its own.
  void Connect() {
    cuda::Link::Id id = host_.rank == 0 ? cuda::LoadPlugin().NewLinkId() : cuda::Link::Id();
    const Segment segment{id.data(), kUInt8, std::ssize(id)};
    try {
      Meet({.kind = CollectiveCall::Kind::kBroadcast}, {&segment, 1});
    } catch (...) {
      Abort(std::current_exception());  // While `id` still exists.
      throw;
    }
    const std::scoped_lock lock(mutex_);
    link_ = cuda::LoadPlugin().Connect(host_.device.index, id, host_.rank, host_.size);
  }

  void Disconnect() {
    const std::scoped_lock lock(mutex_);
    link_.reset();
  }

  void Meet(const CollectiveCall& call, std::span<const Segment> bucket = {}) {
    host_.transport->Start(call, bucket);
    host_.transport->Wait();
  }

  // The link exists while the condition is asked.
  template <typename Condition>
  void Await(const Condition& holds) {
    const auto ask = [&] {
      const std::scoped_lock lock(mutex_);
      if (link_ != nullptr && holds()) return true;
      Check();
      // Check lets a departure pass, even if an Abort has followed it.
      if (link_ == nullptr) std::rethrow_exception(Departure(host_.rank));
      return false;
    };
    if (!Poll(ask, Clock::now() + host_.options.timeout))
      std::rethrow_exception(MissedDeadline({}, host_.options.timeout));
  }

  Connection host_;
  bool has_connected_ = false;
  bool has_launched_ = false;
  int64_t bytes_of_list_ = 0;
  std::mutex mutex_;
  std::unique_ptr<cuda::Link> link_;
};

}  // namespace

std::shared_ptr<Transport> JoinGpus(const Connection& host) { return std::make_shared<GpuTransport>(host); }

}  // namespace nnc::distributed
