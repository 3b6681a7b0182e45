// The probe's own thread, which serves the viewers and writes the recording. Whoever posts to it never waits for them.

#ifndef VIZ_PROBE_SERVER_H_
#define VIZ_PROBE_SERVER_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "viz/probe/backlog.h"
#include "viz/probe/orders.h"
#include "viz/probe/probe.h"
#include "viz/probe/program.h"
#include "viz/record/descriptor.h"
#include "viz/record/recording.h"
#include "viz/record/socket.h"

namespace nnc::probe {

// Roughly, and not less than its encoding.
int64_t BytesOf(const record::Record& record);

// Runs slow jobs in turn, on a thread that starts with the first.
class Helper {
 public:
  ~Helper() { Stop(/*finishes_all=*/false); }

  // Drops the job if too many wait.
  void Add(std::function<void()> job);
  void Stop(bool finishes_all);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> jobs_;
  bool is_stopping_ = false;
  std::thread thread_;
};

// Any thread may call its methods.
class Server {
 public:
  explicit Server(const ProbeOptions& options);
  // Sends the last status, and completes the recording.
  ~Server();

  const std::filesystem::path& socket() const { return socket_; }
  OrderBook& orders() { return orders_; }

  // Forgets the steps so far, in the recording too.
  void Begin(Device device, int threads);
  // Before any record that names it.
  void Announce(const std::shared_ptr<Program>& program);
  void Post(record::Record record, const std::shared_ptr<Program>& program, int viewer = kEveryone);
  void SetState(record::Status::State state);
  record::Status::State state() const { return state_; }
  void SetNextStep(int64_t step) { next_step_.store(step, std::memory_order_relaxed); }

  // Returns when all that was posted is in the recording, and with every viewer that is reading.
  void Drain();

 private:
  using Clock = std::chrono::steady_clock;

  struct Message {
    // A RunInfo begins the recording anew. With nothing, it announces the program.
    std::optional<record::Record> record;
    std::shared_ptr<Program> program;
    int viewer = kEveryone;
  };

  struct Viewer {
    int id;
    record::Connection connection;
    bool is_welcomed = false;
    Outbox outbox;
    Clock::time_point kept_up_at = Clock::now();
  };

  void Enqueue(Message message, bool is_urgent);
  void Wake() const;
  std::vector<Message> TakeInbox();

  // The rest is the thread's.
  void Serve();
  void Wait(std::chrono::milliseconds timeout, bool for_requests);
  void Listen();
  void Obey(Viewer& viewer, record::Request request);
  void Welcome(Viewer& viewer);
  void Deliver(std::vector<Message> messages);
  void Deliver(const Message& message);
  void Prepare(const std::shared_ptr<Program>& program);
  void Record(const std::function<void()>& write);
  void Pump();
  void Flush();
  void Finish();

  std::filesystem::path socket_;
  OrderBook orders_;
  record::Descriptor wake_;
  std::atomic<record::Status::State> state_ = record::Status::State::kRunning;
  std::atomic<int64_t> next_step_ = 0;
  std::atomic<int64_t> dropped_ = 0;

  std::mutex mutex_;
  std::condition_variable drained_;
  record::RunInfo info_;
  History history_;
  std::vector<Message> inbox_;
  int64_t inbox_bytes_ = 0;
  int audience_ = 0;
  int64_t drains_wanted_ = 0;
  int64_t drains_done_ = 0;
  bool is_finishing_ = false;

  std::optional<record::Listener> listener_;
  std::list<Viewer> viewers_;
  int last_viewer_ = 0;
  bool has_unread_requests_ = false;
  int64_t dropped_as_told_ = 0;
  Clock::time_point told_at_;

  std::filesystem::path recording_path_;
  int64_t max_recording_bytes_;
  std::optional<record::RecordingWriter> recording_;
  Acquaintance recorded_programs_;
  bool has_recorded_problem_ = false;

  Helper helper_;
  std::thread thread_;
};

}  // namespace nnc::probe

#endif  // VIZ_PROBE_SERVER_H_
