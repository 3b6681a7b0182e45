#include "nnc/dynamic/internal/runner.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "nnc/compiler/compiler.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/internal/bytes.h"
#include "nnc/runtime/channel.h"

namespace nnc::internal {
namespace {

// Takes the thread's workspace for one run. A tap that runs ops meanwhile gets another.
class WorkspaceLease {
 public:
  WorkspaceLease(runtime::Backend& backend, size_t size) {
    thread_local std::vector<Workspace> workspaces;
    workspaces_ = &workspaces;
    const auto idle = std::ranges::find_if(
        workspaces, [&](const Workspace& workspace) { return workspace.backend == &backend && !workspace.in_use; });
    index_ = idle - workspaces.begin();
    if (idle == workspaces.end()) workspaces.push_back({&backend});
    Workspace& workspace = workspaces[index_];
    if (workspace.bytes.size() < size) {
      workspace.bytes = Bytes();
      workspace.bytes = Bytes(backend, size);
    }
    workspace.in_use = true;
  }
  ~WorkspaceLease() { (*workspaces_)[index_].in_use = false; }
  WorkspaceLease(const WorkspaceLease&) = delete;
  WorkspaceLease& operator=(const WorkspaceLease&) = delete;

  void* data() const { return (*workspaces_)[index_].bytes.data(); }

 private:
  struct Workspace {
    runtime::Backend* backend;
    Bytes bytes;
    bool in_use = false;
  };

  std::vector<Workspace>* workspaces_;
  size_t index_;
};

}  // namespace

Runner::Runner(const symbolic::Graph& graph, bool specialize)
    : backend_(&BackendOf(graph.device)), threads_(ThreadCount()) {
  const runtime::PlanOptions options{.threads = threads_, .specialize = specialize};
  runtime::Plan plan = compiler::CompileGraph(graph, *backend_, options);
  for (runtime::Origin& origin : plan.origins) {
    if (!specialize) origin.provenance = {};
  }
  plan_ = std::make_shared<const runtime::Plan>(std::move(plan));
  executable_ = backend_->Prepare(plan_, options);
  workspace_bytes_ = executable_->workspace_bytes();
}

void Runner::Run(std::span<void* const> arguments, std::span<const int64_t> numbers, runtime::Tap* tap) {
  const auto run = [&](void* workspace) {
    try {
      executable_->Run({arguments, numbers, workspace}, tap);
    } catch (...) {
      // Other ranks may be at work in this run's memory, and would otherwise wait for the rest of it.
      AbortCollectives(*plan_, std::current_exception());
      throw;
    }
  };
  if (workspace_bytes_ == 0) return run(nullptr);
  const WorkspaceLease workspace(*backend_, workspace_bytes_);
  run(workspace.data());
}

void CheckApart(std::span<const Extent> extents) {
  for (const Extent& ours : extents) {
    if (!ours.is_foreign) continue;
    for (const Extent& theirs : extents) {
      if (&ours != &theirs && (ours.is_written || theirs.is_written) &&
          Overlap(ours.begin, ours.size, theirs.begin, theirs.size)) {
        Fail(
            "a compiled function or graph writes memory that another of its tensors also uses; "
            "make them views of one tensor, or keep them apart");
      }
    }
  }
}

}  // namespace nnc::internal
