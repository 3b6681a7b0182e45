#include "nnc/cpu/executor.h"

#include <omp.h>

#include <algorithm>
#include <chrono>
#include <span>
#include <utility>
#include <vector>

#include "nnc/cpu/barrier.h"
#include "nnc/cpu/tasks.h"

namespace nnc::cpu {
namespace {

using runtime::Bindings;
using Clock = std::chrono::steady_clock;
using Threads = Task::Threads;

// About a time slice of the operating system.
constexpr std::chrono::milliseconds kLongStall{2};
constexpr std::chrono::milliseconds kMaxTimeAlone{200};

// Tasks that run one after another under one team of threads, or under none.
struct Stretch {
  std::span<const Task> tasks;
  bool has_team = false;
  Clock::duration best_time = Clock::duration::max();
};

// A team starts at a task that needs one and lasts as long as it can, since a barrier is cheaper than a new team.
std::vector<Stretch> StretchesOf(std::span<const Task> tasks) {
  std::vector<Stretch> stretches;
  for (auto begin = tasks.begin(); begin != tasks.end();) {
    const bool has_team = begin->threads == Threads::kTeam;
    auto end = std::ranges::find(begin, tasks.end(), has_team ? Threads::kOwn : Threads::kTeam, &Task::threads);
    while (has_team && end[-1].threads != Threads::kTeam) --end;
    stretches.push_back({{begin, end}, has_team});
    begin = end;
  }
  return stretches;
}

class Executor final : public runtime::Executable {
 public:
  Executor(std::shared_ptr<const runtime::Plan> plan, const runtime::PlanOptions& options)
      : plan_(std::move(plan)),
        program_(MakeProgram(*plan_, options)),
        packing_(StretchesOf(program_.packing)),
        stretches_(StretchesOf(program_.tasks)) {}

  size_t workspace_bytes() const override { return program_.workspace_bytes; }

  void Run(const Bindings& bindings, runtime::Tap* tap) override {
    if (!bindings.constants_unchanged) {
      for (Stretch& stretch : packing_) Run(stretch, bindings);
    }
    if (tap != nullptr) return RunTapped(bindings, *tap);
    for (Stretch& stretch : stretches_) Run(stretch, bindings);
  }

 private:
  void RunTapped(const Bindings& bindings, runtime::Tap& tap) {
    for (auto begin = program_.tasks.cbegin(); begin != program_.tasks.cend();) {
      const int step = begin->step;
      const auto end = std::ranges::find(begin, program_.tasks.cend(), step + 1, &Task::step);
      tap.BeforeStep(*plan_, step, bindings);
      Stretch stretch = {{begin, end}, begin->threads == Threads::kTeam};
      Run(stretch, bindings);
      tap.AfterStep(*plan_, step, bindings);
      begin = end;
    }
  }

  void Run(Stretch& stretch, const Bindings& bindings) {
    if (stretch.has_team) {
      RunOnTeam(stretch, bindings);
      if (HasFailed()) ThrowFault();
      return;
    }
    for (const Task& task : stretch.tasks) {
      task.run(bindings, program_.workers[0], {});
      if (task.checks_indices && HasFailed()) ThrowFault();
    }
  }

  // When other programs hold the cores, a team spends nearly all its time waiting for whichever thread is off its
  // core. After such a run the calling thread works alone for a while.
  void RunOnTeam(Stretch& stretch, const Bindings& bindings) {
    thread_local Clock::time_point alone_until;
    const Clock::time_point start = Clock::now();
    if (start < alone_until || omp_in_parallel() != 0) return RunAs(0, 1, stretch.tasks, bindings);
    const auto workers = static_cast<int>(program_.workers.size());
#pragma omp parallel num_threads(workers)
    RunAs(omp_get_thread_num(), omp_get_num_threads(), stretch.tasks, bindings);
    const Clock::duration time = Clock::now() - start;
    stretch.best_time = std::min(stretch.best_time, time);
    if (time > 2 * workers * stretch.best_time + kLongStall) {
      alone_until = start + time + std::min<Clock::duration>(4 * time, kMaxTimeAlone);
    }
  }

  // With fewer threads than workers, each stands in for several, so the results are the same.
  void RunAs(int thread, int threads, std::span<const Task> tasks, const Bindings& bindings) {
    for (size_t i = 0; i < tasks.size(); ++i) {
      const Task& task = tasks[i];
      const int shares = task.threads == Threads::kTeam ? static_cast<int>(program_.workers.size()) : 1;
      for (int index = thread; index < shares; index += threads) {
        task.run(bindings, program_.workers[index], {index, shares});
      }
      const bool stays_alone = shares == 1 && i + 1 < tasks.size() && tasks[i + 1].threads == Threads::kOne;
      if (stays_alone && !task.checks_indices) continue;
      barrier_.Wait(threads);
      if (!task.checks_indices) continue;
      // All must have looked before any goes on, or a later fault could split the team.
      const bool has_failed = HasFailed();
      barrier_.Wait(threads);
      if (has_failed) return;
    }
  }

  bool HasFailed() const {
    return std::ranges::any_of(program_.workers, [](const Worker& worker) { return worker.failed_kernel != nullptr; });
  }

  [[noreturn]] void ThrowFault() {
    const kernel::Kernel* kernel = nullptr;
    kernel::Fault fault;
    for (Worker& worker : program_.workers) {
      if (kernel == nullptr) std::tie(kernel, fault) = std::pair(worker.failed_kernel, worker.fault);
      worker.failed_kernel = nullptr;
      worker.fault = {};
    }
    FailWith(*plan_, *kernel, fault);
  }

  Barrier barrier_;
  std::shared_ptr<const runtime::Plan> plan_;
  Program program_;
  std::vector<Stretch> packing_;
  std::vector<Stretch> stretches_;
};

}  // namespace

std::unique_ptr<runtime::Executable> MakeExecutor(std::shared_ptr<const runtime::Plan> plan,
                                                  const runtime::PlanOptions& options) {
  runtime::PlanOptions allowed = options;
  allowed.threads = std::clamp(options.threads, 1, omp_get_thread_limit());
  return std::make_unique<Executor>(std::move(plan), allowed);
}

}  // namespace nnc::cpu
