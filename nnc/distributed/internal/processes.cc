// Collectives among processes: starting and ending MPI, keeping deadlines, and telling the others of a failure.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <limits>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "nnc/distributed/internal/exchange.h"
#include "nnc/distributed/internal/transport.h"
#include "nnc/distributed/internal/waiting.h"
#include "nnc/runtime/shared_object.h"

namespace nnc::distributed {
namespace {

using std::chrono::milliseconds;

// After a failure, how long a rank stays for the others to hear of it.
constexpr milliseconds kGrace{1000};
constexpr int64_t kSliceBytes = 512 << 10;

// For the calls of MPI that can be neither timed out nor abandoned. It ends the process if it lives too long.
class Watchdog {
 public:
  Watchdog(const char* purpose, milliseconds timeout)
      : thread_([this, purpose, timeout] {
          if (doorbell_.Await([&] { return is_dismissed_.load(); }, Clock::now() + timeout)) return;
          std::fprintf(stderr, "nnc: not all ranks have come to %s within %g s\n", purpose, timeout.count() / 1000.0);
          std::_Exit(EXIT_FAILURE);
        }) {}

  ~Watchdog() {
    is_dismissed_ = true;
    doorbell_.Ring();
    thread_.join();
  }

 private:
  std::atomic<bool> is_dismissed_ = false;
  Doorbell doorbell_;
  std::thread thread_;
};

// The last message from each rank to each other one: why it takes part in nothing more.
struct Farewell {
  Farewell() = default;
  Farewell(int64_t finished, bool is_departure, const std::exception_ptr& cause)
      : finished(finished), is_departure(is_departure) {
    std::string_view message = "a rank has failed with an unknown exception";
    try {
      std::rethrow_exception(cause);
    } catch (const std::exception& error) {
      message = error.what();
      is_error = dynamic_cast<const Error*>(&error) != nullptr;
    } catch (...) {  // NOLINT(bugprone-empty-catch)
    }
    message.copy(text.data(), text.size() - 1);
  }

  bool ComesBefore(const Farewell& other) const {
    return std::pair(finished, is_departure) < std::pair(other.finished, other.is_departure);
  }

  std::exception_ptr cause() const {
    return is_error ? std::make_exception_ptr(Error(text.data()))
                    : std::make_exception_ptr(CommunicationError(text.data()));
  }

  // The others can still finish so many collectives.
  int64_t finished = std::numeric_limits<int64_t>::max();
  bool is_departure = true;
  bool is_error = false;
  std::array<char, 2000> text{};
};

class ProcessTransport final : public Transport {
 public:
  ProcessTransport(mpi::Plugin& mpi, mpi::World world, milliseconds timeout)
      : mpi_(mpi), world_(std::move(world)), timeout_(timeout) {
    ExpectFarewell();
  }

  // A large bucket goes in parts, so that one is summed while the next is on its way.
  void Start(const CollectiveCall& call, std::span<const Segment> bucket) override {
    const int64_t part_bytes =
        world_.shared.empty() ? std::min(world_.size * kSliceBytes, mpi::kMaxMessageBytes) : kSliceBytes;
    const Range whole = Range::Of(bucket);
    const int64_t parts = std::max<int64_t>((whole.size() + part_bytes - 1) / part_bytes, 1);
    for (int64_t part = 0; part < parts; ++part) StartPart(call, bucket, whole.Part(part, parts));
  }

  void Progress() noexcept override {
    const std::scoped_lock lock(mutex_);
    Attempt([&] { Advance(); });
  }

  void Wait() override {
    const auto is_over = [&] {
      const std::scoped_lock lock(mutex_);
      Attempt([&] { Advance(); });
      return cause_ || finished_ == started_;
    };
    const bool is_in_time = Poll(is_over, Clock::now() + timeout_);
    const std::scoped_lock lock(mutex_);
    if (!is_in_time) Leave(MissedDeadline(exchanges_[oldest()].Awaited(), timeout_));
    ThrowAnyFailure();
    in_use_ = shared_in_use_ = 0;
  }

  void Abort(std::exception_ptr cause) noexcept override {
    const std::scoped_lock lock(mutex_);
    Leave(std::move(cause));
  }

  void Check() override {
    const std::scoped_lock lock(mutex_);
    Attempt([&] {
      Listen();
      if (!earliest_.is_departure) Leave(earliest_.cause());
    });
    ThrowAnyFailure();
  }

  // MPI_Finalize waits for every rank, so it is called only once all have said that they will come.
  void Close() noexcept override {
    const std::scoped_lock lock(mutex_);
    const milliseconds patience = cause_ ? std::min(timeout_, kGrace) : timeout_;
    const bool had_failed = cause_ != nullptr;
    Leave(Departure(world_.rank), /*is_departure=*/true);
    try {
      const auto all_have_left = [&] {
        Listen();
        std::erase_if(sends_, [&](mpi::Plugin::Request send) { return mpi_.IsDone(send); });
        return sends_.empty() && farewells_ == world_.size - 1;
      };
      if (!Poll(all_have_left, Clock::now() + patience)) {
        if (had_failed) return;
        std::rethrow_exception(MissedDeadline({}, timeout_));
      }
      const Watchdog watchdog("part", timeout_);
      mpi_.Finalize();
      if (finished_ == started_) exchanges_.clear();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "nnc: rank %d cannot part from the others: %s\n", world_.rank, error.what());
    }
  }

 private:
  void StartPart(const CollectiveCall& call, std::span<const Segment> bucket, Range part) {
    const bool is_full = !world_.shared.empty() && shared_in_use_ + part.size() > mpi::kSharedBytes;
    if (is_full || in_use_ == Exchange::kMaxAtOnce) Wait();
    const std::scoped_lock lock(mutex_);
    Attempt([&] {
      if (in_use_ == std::ssize(exchanges_)) exchanges_.emplace_back(mpi_, world_);
      exchanges_[in_use_++].Start(started_++, call, bucket, part, shared_in_use_);
      shared_in_use_ += part.size();
      Advance();
    });
    ThrowAnyFailure();
  }

  // All below need the mutex.

  int64_t oldest() const { return in_use_ - (started_ - finished_); }

  void ThrowAnyFailure() const {
    if (cause_) std::rethrow_exception(cause_);
  }

  template <typename Work>
  void Attempt(const Work& work) {
    try {
      if (!cause_) work();
    } catch (const Error&) {
      Leave(std::current_exception());
    } catch (const std::exception& error) {
      Leave(std::make_exception_ptr(CommunicationError(error.what())));
    }
  }

  void Advance() {
    Listen();
    if (earliest_.finished < started_) return Leave(earliest_.cause());
    // A window keeps the cost of a call apart from how many buckets are queued.
    constexpr int64_t kWindow = 4;
    for (int64_t i = oldest(); i < std::min(in_use_, oldest() + kWindow); ++i) {
      if (exchanges_[i].Advance() && i == oldest()) ++finished_;
    }
  }

  void ExpectFarewell() {
    next_farewell_ = mpi_.Receive(mpi::kAnyRank, kFreeTag, std::as_writable_bytes(std::span(&incoming_, 1)));
  }

  void Listen() {
    while (farewells_ < world_.size - 1 && mpi_.IsDone(next_farewell_)) {
      if (incoming_.ComesBefore(earliest_)) earliest_ = incoming_;
      if (++farewells_ < world_.size - 1) ExpectFarewell();
    }
  }

  void Leave(std::exception_ptr cause, bool is_departure = false) noexcept {
    if (cause_) return;
    cause_ = std::move(cause);
    outgoing_ = Farewell(finished_, is_departure, cause_);
    for (int rank = 0; rank < world_.size; ++rank) {
      try {
        if (rank != world_.rank) sends_.push_back(mpi_.Send(rank, kFreeTag, std::as_bytes(std::span(&outgoing_, 1))));
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): That rank is out of reach, and has a deadline.
      }
    }
  }

  mpi::Plugin& mpi_;
  mpi::World world_;
  milliseconds timeout_;

  std::mutex mutex_;
  std::exception_ptr cause_;
  // The first `in_use_` have been started since the last Wait. A step uses the same ones each time, and their memory.
  std::deque<Exchange> exchanges_;
  int64_t in_use_ = 0;
  int64_t shared_in_use_ = 0;
  int64_t started_ = 0;
  int64_t finished_ = 0;

  Farewell outgoing_;
  std::vector<mpi::Plugin::Request> sends_;
  Farewell incoming_;
  mpi::Plugin::Request next_farewell_ = nullptr;
  int farewells_ = 0;
  Farewell earliest_;
};

mpi::World Initialize(mpi::Plugin& mpi, milliseconds timeout) {
  const Watchdog watchdog("connect", timeout);
  try {
    return mpi.Initialize();
  } catch (const std::runtime_error& error) {
    throw CommunicationError(error.what());
  }
}

}  // namespace

Connection JoinProcesses(int launched, const CommunicatorOptions& options) {
  mpi::Plugin& mpi = *reinterpret_cast<decltype(&NncMpiPlugin)>(runtime::LoadEntry({
      .file_name = "libnnc_mpi.so",
      .package = "nnc/distributed/mpi",
      .variable = "NNC_MPI_BACKEND",
      .entry = "NncMpiPlugin",
      .description = "nnc's MPI back end and Open MPI, which the processes of mpirun or srun need to work together",
  }))();
  static std::atomic<bool> has_connected = false;
  if (has_connected.exchange(true)) Fail("connect: a process can connect to the others only once");
  const mpi::World world = Initialize(mpi, options.timeout);
  if (world.size != launched) {
    Fail(absl::StrCat("connect: ", launched, " processes were started, but MPI has found ", world.size,
                      "; start them with Open MPI's mpirun, or with srun --mpi=pmix"));
  }
  // Never destroyed: after a failure, other ranks may still be reading its messages.
  static const absl::NoDestructor<std::shared_ptr<Transport>> transport(
      std::make_shared<ProcessTransport>(mpi, world, options.timeout));
  return {.transport = *transport,
          .options = options,
          .rank = world.rank,
          .size = world.size,
          .local_rank = world.local_rank,
          .local_size = world.local_size,
          .cores = std::max(1, static_cast<int>(world.cores + 1e-6))};
}

}  // namespace nnc::distributed
