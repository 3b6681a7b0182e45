// The probe's work on the training thread: it follows one thread's steps, pauses them and samples them.

#ifndef VIZ_PROBE_SAMPLER_H_
#define VIZ_PROBE_SAMPLER_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "nnc/dynamic/observer.h"
#include "viz/guard/failure.h"
#include "viz/probe/inspection.h"
#include "viz/probe/probe.h"
#include "viz/probe/program.h"
#include "viz/probe/schedule.h"
#include "viz/probe/server.h"

namespace nnc::probe {

// Posts each step's progress with its loss. Reading a GPU's waits for it, so there they gather on the device first.
class Losses {
 public:
  explicit Losses(Server& server) : server_(server) {}

  // `loss` may be undefined.
  void Add(record::Progress progress, const std::shared_ptr<Program>& program, const Tensor& loss);
  // Posts nothing, unless no other step follows before Finish.
  void Skip(record::Progress progress, const std::shared_ptr<Program>& program, const Tensor& loss);
  bool IsDue(double now, bool is_watched) const;
  // Also throws what the program's earlier steps on that device have left to report.
  void Wait() const;
  void Flush();
  // When the run pauses, fails or ends.
  void Finish();

 private:
  struct Skipped {
    record::Progress progress;
    std::shared_ptr<Program> program;
    Tensor loss;  // If it has yet to be read.
  };
  struct Pending {
    record::Progress progress;
    std::shared_ptr<Program> program;
    std::optional<DType> dtype;
  };

  Server& server_;
  std::vector<Pending> pending_;
  Skipped skipped_;  // Without a program if there is none.
  Tensor slots_;     // Eight bytes for each.
};

class Sampler final : public Observer {
 public:
  // It observes from now on.
  explicit Sampler(ProbeOptions options);
  ~Sampler();

  const std::filesystem::path& socket() const { return server_->socket(); }
  OrderBook& orders() { return server_->orders(); }
  void MarkStopped() { is_stopped_ = true; }

  void OnStep(const ObservedStep& step, const RunStep& run) override;
  Tensor OnGradients(const Tensor& output, std::span<const Tensor> gradients) override;

 private:
  using Clock = ObservedStep::Clock;

  bool Claim(const ObservedStep& step, Clock::time_point now);
  void Follow(const ObservedStep& step, const RunStep& run, Clock::time_point recorded);
  std::shared_ptr<Program> ProgramOf(const ObservedStep& step);
  void Pause(const ObservedStep& step, int64_t number);
  Questions QuestionsFor(const ObservedStep& step, Choice& choice) const;
  // Returns their bytes.
  int64_t PostAnswers(Inspection& inspection, const std::shared_ptr<Program>& program);
  void Report(const guard::Failure& failure);
  double SecondsAt(Clock::time_point time) const;

  const ProbeOptions options_;
  const Clock::time_point began_ = Clock::now();
  const int exceptions_ = std::uncaught_exceptions();
  std::unique_ptr<Server> server_;
  std::atomic<bool> has_trained_ = false;
  std::atomic<bool> is_closing_ = false;
  std::atomic<bool> is_stopped_ = false;

  std::mutex mutex_;
  std::thread::id owner_;
  std::weak_ptr<void> owners_life_;
  bool is_in_step_ = false;
  Clock::time_point last_seen_;

  // The rest is the owner's.
  bool has_begun_ = false;
  int64_t calls_ = 0;
  Orders orders_;
  Schedule schedule_;
  LivePrograms programs_;
  std::vector<std::string> unseen_watches_ = options_.watch;
  // By turn. An eager step that is not sampled goes by the last that was.
  std::array<std::shared_ptr<Program>, Schedule::kMaxTurns> latest_;
  Losses losses_;
};

}  // namespace nnc::probe

#endif  // VIZ_PROBE_SAMPLER_H_
