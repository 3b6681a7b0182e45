#include "viz/probe/server.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/overload.h"
#include "nnc/core/threads.h"
#include "viz/probe/warning.h"

namespace nnc::probe {
namespace {

using namespace std::chrono_literals;
using Rank = Outbox::Rank;

// 64 MB in all. The viewers share theirs equally, so that one that has frozen takes nothing from the others.
constexpr int64_t kMaxInboxBytes = 16'000'000;
constexpr int64_t kMaxOutboxBytes = 48'000'000;
constexpr size_t kMaxViewers = 8;
constexpr size_t kMaxJobs = 64;
constexpr int kMaxRequestsInARow = 256;

// Progress is gathered for this long, since each waking of this thread may take a core from the step.
constexpr auto kGathering = 40ms;
constexpr auto kBetweenDropCounts = 500ms;
// A viewer that has taken nothing for so long is not waited for.
constexpr auto kFrozenAfter = 250ms;
constexpr auto kLongestFlush = 2s;

Rank RankOf(const record::Record& record) {
  if (std::holds_alternative<record::Status>(record) || std::holds_alternative<record::Problem>(record)) {
    return Rank::kState;
  }
  if (std::holds_alternative<record::Explanation>(record) || std::holds_alternative<record::GeneratedSource>(record)) {
    return Rank::kExplanation;
  }
  return std::holds_alternative<record::Progress>(record) ? Rank::kProgress : Rank::kSample;
}

std::shared_ptr<const record::Frame> FrameOf(const record::Record& record) {
  return std::make_shared<const record::Frame>(record::Encode(record));
}

// The program's signals are for its own threads. A write past the limit on file size then fails, and kills nothing.
std::thread StartWithoutSignals(std::function<void()> work) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); };
  return std::thread(std::move(work));
}

}  // namespace

int64_t BytesOf(const record::Record& record) {
  const auto of = [](const auto& list) -> int64_t { return list.size() * sizeof(list[0]); };
  const auto of_samples = [&](const record::Samples& samples) {
    int64_t bytes = of(samples.samples);
    for (const record::Sample& sample : samples.samples) bytes += of(sample.histogram);
    return bytes;
  };
  return sizeof(record) +
         std::visit(absl::Overload{
                        of_samples, [&](const record::Timeline& timeline) { return of(timeline.spans); },
                        [&](const record::Health& health) { return of(health.parameters) + of(health.activations); },
                        [&](const record::Elements& elements) { return of(elements.bytes); },
                        [](const auto& /*small*/) { return int64_t{0}; }},
                    record);
}

void Helper::Add(std::function<void()> job) {
  const std::scoped_lock lock(mutex_);
  if (is_stopping_ || jobs_.size() == kMaxJobs) return;
  jobs_.push_back(std::move(job));
  changed_.notify_one();
  if (thread_.joinable()) return;
  thread_ = StartWithoutSignals([this] {
    for (std::unique_lock waiting(mutex_);; waiting.lock()) {
      changed_.wait(waiting, [this] { return is_stopping_ || !jobs_.empty(); });
      if (jobs_.empty()) return;
      const std::function<void()> next = std::move(jobs_.front());
      jobs_.pop_front();
      waiting.unlock();
      OrWarn("the probe cannot explain a plan", next);
    }
  });
}

void Helper::Stop(bool finishes_all) {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
    if (!finishes_all) jobs_.clear();
  }
  changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

Server::Server(const ProbeOptions& options)
    : wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), max_recording_bytes_(options.max_record_bytes) {
  if (!wake_) record::FailTo("start", "the probe");
  std::error_code no_directory;
  info_ = {.name = options.name.empty() ? program_invocation_short_name : options.name,
           .device = ToString(DefaultDevice()),
           .process = getpid(),
           .started = std::time(nullptr),
           .threads = ThreadCount(),
           .directory = std::filesystem::current_path(no_directory)};
  if (options.attachable && !options.socket.empty()) {
    listener_.emplace(options.socket);
  } else if (options.attachable) {
    OrWarn("no viewer can attach to this run", [&] { listener_.emplace(record::NewRunSocket(info_.name)); });
  }
  if (listener_) socket_ = listener_->path();
  if (!options.record.empty()) {
    recording_path_ = absolute(options.record);
    recording_.emplace(options.record, record::RecordingOptions{.max_bytes = max_recording_bytes_}).Append(info_);
    audience_ = 1;
    orders_.Arrive(kRecording);
    orders_.Follow(kRecording, record::Watch{.paths = options.watch});
  }
  thread_ = StartWithoutSignals([this] { Serve(); });
}

Server::~Server() {
  {
    const std::scoped_lock lock(mutex_);
    is_finishing_ = true;
  }
  Wake();
  thread_.join();
}

void Server::Wake() const { eventfd_write(wake_.get(), 1); }

// With the lock held, so that a viewer that comes now gets the message from the history or the inbox, but not both.
void Server::Enqueue(Message message, bool is_urgent) {
  const bool may_drop =
      !message.record || RankOf(*message.record) == Rank::kSample || RankOf(*message.record) == Rank::kProgress;
  if (audience_ == 0 && (may_drop || RankOf(*message.record) == Rank::kState)) return;
  if (may_drop && inbox_bytes_ > kMaxInboxBytes) {
    ++dropped_;
    return;
  }
  inbox_bytes_ += message.record ? BytesOf(*message.record) : message.program->bytes();
  inbox_.push_back(std::move(message));
  if (is_urgent) Wake();
}

void Server::Begin(Device device, int threads) {
  const std::scoped_lock lock(mutex_);
  info_.device = ToString(device);
  info_.threads = threads;
  history_.Restart();
  if (!recording_path_.empty()) inbox_.push_back({info_});
}

void Server::Announce(const std::shared_ptr<Program>& program) {
  const std::scoped_lock lock(mutex_);
  history_.Add(program);
  Enqueue({.program = program}, /*is_urgent=*/true);
}

void Server::Post(record::Record record, const std::shared_ptr<Program>& program, int viewer) {
  const bool is_urgent = !std::holds_alternative<record::Progress>(record);
  const std::scoped_lock lock(mutex_);
  history_.Add(record, program);
  Enqueue({std::move(record), program, viewer}, is_urgent);
}

void Server::SetState(record::Status::State state) {
  const std::scoped_lock lock(mutex_);
  state_ = state;
  Enqueue({record::Status{state, next_step_, dropped_}}, /*is_urgent=*/true);
}

void Server::Drain() {
  std::unique_lock lock(mutex_);
  const int64_t wanted = ++drains_wanted_;
  Wake();
  drained_.wait_for(lock, 5 * kLongestFlush, [&] { return drains_done_ >= wanted; });
}

std::vector<Server::Message> Server::TakeInbox() {
  const std::scoped_lock lock(mutex_);
  inbox_bytes_ = 0;
  return std::exchange(inbox_, {});
}

void Server::Serve() {
  constexpr const char* kConsequence = "the probe lost some records";
  for (bool is_finishing = false; !is_finishing;) {
    const bool went_well = OrWarn(kConsequence, [&] {
      Wait(has_unread_requests_ ? 0ms : recording_ || !viewers_.empty() ? kGathering : -1ms, /*for_requests=*/true);
      std::unique_lock lock(mutex_);
      is_finishing = is_finishing_;
      const int64_t drains = drains_wanted_;
      const bool drains_now = drains > drains_done_;
      if (dropped_ != dropped_as_told_ && Clock::now() > told_at_ + kBetweenDropCounts) {
        dropped_as_told_ = dropped_;
        told_at_ = Clock::now();
        Enqueue({record::Status{state_, next_step_, dropped_}}, /*is_urgent=*/false);
      }
      lock.unlock();

      Listen();
      Deliver(TakeInbox());
      if (!drains_now) return;
      Flush();
      lock.lock();
      drains_done_ = drains;
      drained_.notify_all();
    });
    if (!went_well) {
      std::this_thread::sleep_for(kGathering);
      const std::scoped_lock lock(mutex_);
      is_finishing = is_finishing_;
    }
  }
  OrWarn(kConsequence, [&] { Finish(); });
}

void Server::Wait(std::chrono::milliseconds timeout, bool for_requests) {
  std::vector<pollfd> wanted;
  if (for_requests) wanted.push_back({wake_.get(), POLLIN});
  if (for_requests && listener_) wanted.push_back({listener_->descriptor(), POLLIN});
  for (const Viewer& viewer : viewers_) {
    const int events = (for_requests ? POLLIN : 0) | (viewer.connection.unsent_bytes() > 0 ? POLLOUT : 0);
    if (events != 0) wanted.push_back({viewer.connection.descriptor(), static_cast<int16_t>(events)});
  }
  poll(wanted.data(), wanted.size(), static_cast<int>(timeout.count()));
  eventfd_t wakings = 0;
  if (for_requests) eventfd_read(wake_.get(), &wakings);
}

void Server::Listen() {
  while (std::optional<record::Connection> connection = listener_ ? listener_->Accept() : std::nullopt) {
    // Some only ask whether the run is alive, and have gone before they count.
    if (viewers_.size() < 4 * kMaxViewers) viewers_.push_back({++last_viewer_, *std::move(connection)});
  }
  has_unread_requests_ = false;
  viewers_.remove_if([&](Viewer& viewer) {
    const bool went_well = OrWarn("the probe let a viewer go", [&] {
      for (int count = 0; count < kMaxRequestsInARow; ++count) {
        std::optional<record::Request> request = viewer.connection.ReceiveRequest();
        if (!viewer.is_welcomed && viewer.connection.has_greeted() && viewer.connection.is_open()) Welcome(viewer);
        if (!request) return;
        Obey(viewer, *std::move(request));
      }
      has_unread_requests_ = true;
    });
    if (went_well && viewer.connection.is_open()) return false;
    if (!std::exchange(viewer.is_welcomed, false)) return true;
    orders_.Leave(viewer.id);
    const std::scoped_lock lock(mutex_);
    --audience_;
    return true;
  });
}

void Server::Obey(Viewer& viewer, record::Request request) {
  const auto send_source = [&](record::WantSource want) {
    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<Program> program = history_.Find(want.program);
    if (program == nullptr || !program->has_plan()) return;
    helper_.Add([this, program, want] { Post(program->SourceOf(want.kernel), program); });
  };
  std::visit(absl::Overload{send_source, [&](auto order) { orders_.Follow(viewer.id, std::move(order)); }},
             std::move(request));
}

void Server::Welcome(Viewer& viewer) {
  if (std::ranges::count(viewers_, true, &Viewer::is_welcomed) == kMaxViewers) Fail("a run has at most 8 viewers");
  std::unique_lock lock(mutex_);
  std::vector<Message> earlier = std::exchange(inbox_, {});
  inbox_bytes_ = 0;
  const record::RunInfo info = info_;
  const record::Status status{state_, next_step_, dropped_};
  const std::vector<std::shared_ptr<Program>> programs = history_.Programs();
  const std::vector<History::Item> items = history_.Items();
  ++audience_;
  lock.unlock();

  Deliver(std::move(earlier));
  viewer.is_welcomed = true;
  orders_.Arrive(viewer.id);
  viewer.connection.Send(FrameOf(info));
  viewer.connection.Send(FrameOf(status));
  for (const std::shared_ptr<Program>& program : programs) {
    Prepare(program);
    viewer.outbox.Introduce(program);
  }
  for (const auto& [record, program] : items) {
    Prepare(program);
    viewer.outbox.Push(FrameOf(record), RankOf(record), program);
  }
}

void Server::Prepare(const std::shared_ptr<Program>& program) {
  if (program->frame != nullptr) return;
  program->frame = std::make_shared<const record::Frame>(record::Encode(program->described()));
  if (!program->has_plan()) return;
  helper_.Add([this, weak = std::weak_ptr(program)] {
    if (const std::shared_ptr<Program> live = weak.lock()) Post(live->Explain(), live);
  });
}

void Server::Deliver(std::vector<Message> messages) {
  for (Message& message : messages) {
    if (!OrWarn("the probe lost a record", [&] { Deliver(message); })) ++dropped_;
    message = {};
    Pump();
  }
  Pump();
  Record([&] { recording_->Flush(); });
}

void Server::Deliver(const Message& message) {
  const std::shared_ptr<Program>& program = message.program;
  if (message.record && std::holds_alternative<record::RunInfo>(*message.record)) {
    if (has_recorded_problem_) return;
    return Record([&] {
      recording_.emplace(recording_path_, record::RecordingOptions{max_recording_bytes_, /*overwrite=*/true});
      recording_->Append(*message.record);
      recorded_programs_ = {};
    });
  }
  if (program != nullptr) Prepare(program);
  const std::shared_ptr<const record::Frame> frame = message.record ? FrameOf(*message.record) : nullptr;
  for (Viewer& viewer : viewers_) {
    if (!viewer.is_welcomed || (message.viewer != kEveryone && message.viewer != viewer.id)) continue;
    frame ? viewer.outbox.Push(frame, RankOf(*message.record), program) : viewer.outbox.Introduce(program);
  }
  if (message.viewer != kEveryone) return;
  Record([&] {
    if (program != nullptr && recorded_programs_.Meet(program)) recording_->Append(*program->frame);
    if (frame) recording_->Append(*frame);
  });
  if (frame && std::holds_alternative<record::Explanation>(*message.record)) program->explanation = frame;
  has_recorded_problem_ |= frame && std::holds_alternative<record::Problem>(*message.record);
}

void Server::Record(const std::function<void()>& write) {
  if (!recording_ || OrWarn("the recording has stopped, and the program goes on", write)) return;
  recording_.reset();
  orders_.Leave(kRecording);
  const std::scoped_lock lock(mutex_);
  --audience_;
}

void Server::Pump() {
  const int64_t share =
      kMaxOutboxBytes / std::max<int64_t>(1, std::ranges::count(viewers_, true, &Viewer::is_welcomed));
  for (Viewer& viewer : viewers_) {
    record::Connection& connection = viewer.connection;
    const int64_t unsent = connection.unsent_bytes();
    connection.Flush();
    if (unsent == 0 || connection.unsent_bytes() < unsent) viewer.kept_up_at = Clock::now();
    while (connection.unsent_bytes() == 0 && !viewer.outbox.empty()) connection.Send(viewer.outbox.Pop());
    // A huge program on its way must not crowd out all that follows it.
    dropped_ += viewer.outbox.Trim(std::max(share - connection.unsent_bytes(), share / 4));
  }
}

void Server::Flush() {
  const Clock::time_point deadline = Clock::now() + kLongestFlush;
  const auto is_reading = [](const Viewer& viewer) {
    return viewer.connection.unsent_bytes() > 0 && Clock::now() < viewer.kept_up_at + kFrozenAfter;
  };
  while (std::ranges::any_of(viewers_, is_reading) && Clock::now() < deadline) {
    Wait(kGathering, /*for_requests=*/false);
    Pump();
  }
}

void Server::Finish() {
  listener_.reset();
  Deliver(TakeInbox());
  helper_.Stop(/*finishes_all=*/recording_.has_value());
  SetState(record::Status{state_}.is_final() ? state_.load() : record::Status::State::kFinished);
  Deliver(TakeInbox());
  Record([&] {
    recording_->Close();
    if (recording_->is_too_small()) Warn("the recording has no step", "its size limit leaves no room for the graph");
    // A program that failed before its first step must be able to try again with the same file.
    if (state_ == record::Status::State::kFailed && recorded_programs_.empty()) remove(recording_path_);
  });
  Flush();
}

}  // namespace nnc::probe
