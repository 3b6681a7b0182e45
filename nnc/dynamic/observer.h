// Lets tools see each step of a program, eager or compiled, as one graph.
//
// A step runs from its first operation on the tape to the update of its parameters. It may be one call of a compiled
// function, or any mix of eager operations and such calls. A compiled call outside any step, as in inference, is
// shown as a step that does not train.

#ifndef NNC_DYNAMIC_OBSERVER_H_
#define NNC_DYNAMIC_OBSERVER_H_

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "nnc/dynamic/tensor.h"
#include "nnc/runtime/backend.h"
#include "nnc/symbolic/graph.h"

namespace nnc {

// What a graph's nodes do not say.
struct StepNotes {
  struct Gradient {
    int value;
    int gradient;
  };
  // The nodes from `begin` to before `end` are the gradient rule of node `forward`.
  struct Rule {
    int forward;
    int begin;
    int end;
  };

  int loss = -1;
  std::vector<Gradient> gradients;  // A later entry for a value replaces an earlier one.
  std::vector<Rule> rules;
};

// It belongs to the thread that runs it, and lasts as long as the call that it is given to.
class ObservedStep {
 public:
  using Clock = std::chrono::steady_clock;

  // An eager operation or a compiled call that has run, as the host timed it.
  struct Piece {
    int first_node;
    int node_count;
    Clock::time_point start;
    Clock::time_point end;
  };

  // The step's own numbers and names are in it.
  const symbolic::Graph* graph = nullptr;
  const StepNotes* notes = nullptr;
  // Set if the step is one compiled call; steps with the same plan have graphs of the same structure. The plan's
  // arguments are the graph's inputs, then its outputs.
  std::shared_ptr<const runtime::Plan> plan;
  // Without a plan, all that came before the step's last call.
  std::span<const Piece> pieces;
  Clock::time_point start;
  bool trains = false;
  // The program has written its parameters by hand, so nothing is left to run.
  bool has_updated = false;
  // From the NumberSteps around it, or else how many steps this thread has trained since there have been observers.
  int64_t number = 0;
  int replica = 0;

  // A value as a constant with its dense layout, though perhaps at an offset; or an undefined tensor if the step does
  // not have it now. Before it is run, it has its inputs and, without a plan, its loss and what its last call reads.
  // Afterwards it has that call's outputs and the results of its updates. Never write the tensor. It keeps its
  // contents, at the cost of a copy if it is still held when the step writes there.
  virtual Tensor Peek(int value) const = 0;
  // An input as a constant that follows later writes. Without a plan, only one of up to 1 MiB that the step has
  // written, and no parameter.
  virtual Tensor Follow(int /*input*/) const { return {}; }

 protected:
  ~ObservedStep() = default;
};

// Runs what is left of a step, which includes every update that an Optimizer makes. `tap` may be null, and sees only a
// step that has a plan.
using RunStep = std::function<void(runtime::Tap* tap)>;

// It is called by every thread that runs steps. Whatever its methods compute is no part of any step.
class Observer {
 public:
  // Must call `run` once, or throw. If that throws, no parameter has changed.
  virtual void OnStep(const ObservedStep& /*step*/, const RunStep& run) { run(nullptr); }

  // Called at the end of Backward, before the gradients are stored. Unlike the other methods', its operations are part
  // of the step, and are recorded if that is compiled. What it returns is computed although nothing uses it.
  virtual Tensor OnGradients(const Tensor& /*output*/, std::span<const Tensor> /*gradients*/) { return {}; }

 protected:
  ~Observer() = default;
};

// The observer that was added last is called first, and its `run` calls the next. Removing one waits for the calls
// that other threads have in progress.
void AddObserver(Observer& observer);
void RemoveObserver(Observer& observer);

// Calls `visit` with the step that this thread has begun and not finished, if it has one.
bool VisitOpenStep(const std::function<void(const ObservedStep&)>& visit);

// What ObservedStep::Follow gave, without the writes of a compiled call that this thread has yet to finish.
Tensor BeforeOpenCall(const Tensor& follower);

// Applies an op that updates its first operand, as a node of a step's graph may.
void ApplyInPlace(const command::OpDef& op, const Tensor& target, const Tensor& source);

// While it lives, this thread's steps are numbered from `first`, and belong to `replica`.
class NumberSteps {
 public:
  explicit NumberSteps(int64_t first, int replica = 0);
  ~NumberSteps();
  NumberSteps(const NumberSteps&) = delete;
  NumberSteps& operator=(const NumberSteps&) = delete;

  // Of this thread's next step.
  static int64_t next();

 private:
  int64_t outer_next_;
  int outer_replica_;
};

// While it lives, observers see nothing of what this thread does.
class Unobserved {
 public:
  Unobserved();
  ~Unobserved();
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
};

}  // namespace nnc

#endif  // NNC_DYNAMIC_OBSERVER_H_
