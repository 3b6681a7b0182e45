#include "nnc/cpu/executor.h"

#include <omp.h>

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "nnc/cpu/barrier.h"
#include "nnc/cpu/tasks.h"

namespace nnc::cpu {
namespace {

using runtime::Bindings;
using Threads = Task::Threads;

// Tasks that run one after another under one team of threads, or under none.
struct Stretch {
  std::span<const Task> tasks;
  bool has_team = false;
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
      : plan_(std::move(plan)), program_(MakeProgram(*plan_, options)), stretches_(StretchesOf(program_.tasks)) {}

  size_t workspace_bytes() const override { return program_.workspace_bytes; }

  void Run(const Bindings& bindings, runtime::Tap* tap) override {
    if (tap != nullptr) return RunTapped(bindings, *tap);
    for (const Stretch& stretch : stretches_) Run(stretch, bindings);
  }

 private:
  void RunTapped(const Bindings& bindings, runtime::Tap& tap) {
    for (auto begin = program_.tasks.cbegin(); begin != program_.tasks.cend();) {
      const int step = begin->step;
      const auto end = std::ranges::find(begin, program_.tasks.cend(), step + 1, &Task::step);
      tap.BeforeStep(*plan_, step, bindings);
      Run({{begin, end}, begin->threads == Threads::kTeam}, bindings);
      tap.AfterStep(*plan_, step, bindings);
      begin = end;
    }
  }

  void Run(const Stretch& stretch, const Bindings& bindings) {
    if (stretch.has_team) {
      RunOnTeam(stretch.tasks, bindings);
      if (HasFailed()) ThrowFault();
      return;
    }
    for (const Task& task : stretch.tasks) {
      task.run(bindings, program_.workers[0], {});
      if (task.checks_indices && HasFailed()) ThrowFault();
    }
  }

  void RunOnTeam(std::span<const Task> tasks, const Bindings& bindings) {
    const auto workers = static_cast<int>(program_.workers.size());
#pragma omp parallel num_threads(omp_in_parallel() ? 1 : workers)
    {
      // Given fewer threads, each stands in for several workers, so the results are the same.
      const int first = omp_get_thread_num();
      const int threads = omp_get_num_threads();
      for (size_t i = 0; i < tasks.size(); ++i) {
        const Task& task = tasks[i];
        const int shares = task.threads == Threads::kTeam ? workers : 1;
        for (int index = first; index < shares; index += threads) {
          task.run(bindings, program_.workers[index], {index, shares});
        }
        if (shares == 1 && i + 1 < tasks.size() && tasks[i + 1].threads == Threads::kOne && !task.checks_indices)
          continue;
        barrier_.Wait(threads);
        if (!task.checks_indices) continue;
        // All must have looked before any goes on, or a later fault could split the team.
        const bool has_failed = HasFailed();
        barrier_.Wait(threads);
        if (has_failed) break;
      }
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
