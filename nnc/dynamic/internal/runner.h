// A graph, compiled for its device and ready to run.

#ifndef NNC_DYNAMIC_INTERNAL_RUNNER_H_
#define NNC_DYNAMIC_INTERNAL_RUNNER_H_

#include <memory>
#include <span>

#include "nnc/runtime/backend.h"
#include "nnc/symbolic/graph.h"

namespace nnc::internal {

class Runner {
 public:
  // Compiles for the calling thread's ThreadCount(). Without `specialize` it is an eager op, which any line may use.
  Runner(const symbolic::Graph& graph, bool specialize);

  const runtime::Plan& plan() const { return *plan_; }
  const std::shared_ptr<const runtime::Plan>& shared_plan() const { return plan_; }
  int threads() const { return threads_; }

  // In the order that CompileGraph gives. All plans that a thread runs on a device share one workspace.
  void Run(std::span<void* const> arguments, std::span<const int64_t> numbers, runtime::Tap* tap = nullptr);

 private:
  runtime::Backend* backend_;
  int threads_;
  std::shared_ptr<const runtime::Plan> plan_;
  std::unique_ptr<runtime::Executable> executable_;
  size_t workspace_bytes_;
};

// Memory that a plan is about to use.
struct Extent {
  const std::byte* begin;
  size_t size;
  bool is_written;
  // It came from the user, so nothing but its address says that it is apart from the others.
  bool is_foreign;
};

// Plans take their arguments to be apart. Fails if one that is written is not.
void CheckApart(std::span<const Extent> extents);

inline bool Overlap(const std::byte* a, size_t a_size, const std::byte* b, size_t b_size) {
  return a_size > 0 && b_size > 0 && std::less()(a, b + b_size) && std::less()(b, a + a_size);
}

}  // namespace nnc::internal

#endif  // NNC_DYNAMIC_INTERNAL_RUNNER_H_
