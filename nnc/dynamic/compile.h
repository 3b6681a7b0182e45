// Compile: runs a function, such as a whole training step, as fused kernels over planned memory.
//
//   auto step = nnc::Compile([&](Tensor x, Tensor y) {
//     Tensor loss = CrossEntropy(model(x), y);
//     optimizer.Minimize(loss);
//     return loss;
//   });
//   Tensor loss = step(x, y);
//
// The function runs on every call, with its operations recorded instead of computed, and the record selects a plan. So
// counters, flags and `if`s behave as in eager code. Any tensor that outlives the call gets its value when the plan has
// run; until then, reading it is an error. If the call throws, no tensor has changed.
//
// One thread uses a compiled function at a time. Called inside another, it simply becomes part of that one.

#ifndef NNC_DYNAMIC_COMPILE_H_
#define NNC_DYNAMIC_COMPILE_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

#include "nnc/core/provenance.h"
#include "nnc/dynamic/autograd.h"

namespace nnc {

namespace symbolic {
struct Graph;
}  // namespace symbolic
namespace runtime {
struct Plan;
class Tap;
}  // namespace runtime
namespace internal {
class Trace;
}  // namespace internal

struct CompileOptions {
  // Past this many, the plan that was used longest ago is dropped.
  int max_plans = 16;
};

// The plans of one compiled function.
class PlanCache {
 public:
  explicit PlanCache(CompileOptions options = {});
  PlanCache(PlanCache&&) noexcept;
  PlanCache& operator=(PlanCache&&) noexcept;
  ~PlanCache();

  // How many plans it has made.
  int64_t compilations() const;
  // What the last call recorded, and what ran. Errors before the first call.
  const symbolic::Graph& graph() const;
  const runtime::Plan& plan() const;
  // Shows `tap` every step of later calls. Null removes it.
  void SetTap(runtime::Tap* tap);

 protected:
  // Records what `body` does, then runs it.
  void Call(void (*body)(void*), void* context);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

template <typename Function>
class Compiled : public PlanCache {
 public:
  Compiled(Function function, CompileOptions options) : PlanCache(options), function_(std::move(function)) {}

  template <typename... Args>
    requires std::is_invocable_v<Function&, Args...>
  auto operator()(Args&&... args) {
    using Result = std::decay_t<std::invoke_result_t<Function&, Args...>>;
    if constexpr (std::is_void_v<Result>) {
      Run([&] { function_(std::forward<Args>(args)...); });
    } else {
      std::optional<Result> result;
      Run([&] { result.emplace(function_(std::forward<Args>(args)...)); });
      return std::move(*result);
    }
  }

 private:
  template <typename Body>
  void Run(Body body) {
    Call([](void* context) { (*static_cast<Body*>(context))(); }, &body);
  }

  Function function_;
};

template <typename Function>
Compiled<Function> Compile(Function function, CompileOptions options = {}) {
  return {std::move(function), options};
}

// Whether this thread's operations are being recorded instead of computed.
bool IsTracing();

// For code that makes parameters or optimiser state on first use. While it lives, operations run at once and off the
// tape, even inside a compiled function.
class Initializing {
 public:
  Initializing();
  ~Initializing();
  Initializing(const Initializing&) = delete;
  Initializing& operator=(const Initializing&) = delete;

  // Random ops draw from a stream of their own meanwhile, because a trace may have advanced the usual one.
  static bool active();

 private:
  internal::Trace* suspended_;
  NoGrad no_grad_;
};

}  // namespace nnc

#endif  // NNC_DYNAMIC_COMPILE_H_
