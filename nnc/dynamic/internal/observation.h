// Where the rest of this package tells observers what happens. Call these only if IsObserved().

#ifndef NNC_DYNAMIC_INTERNAL_OBSERVATION_H_
#define NNC_DYNAMIC_INTERNAL_OBSERVATION_H_

#include <atomic>
#include <span>

#include "absl/functional/function_ref.h"
#include "nnc/dynamic/internal/trace.h"

namespace nnc::internal {

inline constinit std::atomic<int> observer_count = 0;
inline constinit thread_local int unobserved_depth = 0;

inline bool IsObserved() { return observer_count.load(std::memory_order_relaxed) > 0 && unobserved_depth == 0; }

// Around a compiled call, unless BeginCall declines it. `run` runs the sealed trace.
bool BeginCall(Trace& trace);
void RunCall(const Runner& runner, runtime::Tap* own_tap, absl::FunctionRef<void(runtime::Tap*)> run);
void EndCall(bool succeeded);

// An operation, eager or in a trace. It is made just before the op runs, and does nothing unless IsObserved().
class ObservedOp {
 public:
  // `target` is the variable that it writes, if any.
  ObservedOp(const command::OpDef& op, Views operands, const command::Attributes& attributes, Device device,
             bool is_taped, const Variable* target = nullptr) {
    if (IsObserved()) Begin(op, operands, attributes, device, is_taped, target);
  }
  ~ObservedOp() {
    if (is_pending_) Abandon();
  }
  ObservedOp(const ObservedOp&) = delete;
  ObservedOp& operator=(const ObservedOp&) = delete;

  void Finish(std::span<const Ref<Value>> results, TapeNode* node) {
    if (node != nullptr) node->stamp = stamp_;
    if (is_pending_) End(results);
  }

 private:
  void Begin(const command::OpDef& op, Views operands, const command::Attributes& attributes, Device device,
             bool is_taped, const Variable* target);
  void End(std::span<const Ref<Value>> results);
  static void Abandon();

  Stamp stamp_;
  bool is_pending_ = false;
};

// The gradient rule of `node` is about to run, or has run.
void BeginRule(const TapeNode& node, std::span<const Tensor> upstreams);
void EndRule(const TapeNode& node);
void ShowGradients(const Tensor& output, std::span<Variable* const> parameters, std::span<const Tensor> gradients);

}  // namespace nnc::internal

#endif  // NNC_DYNAMIC_INTERNAL_OBSERVATION_H_
