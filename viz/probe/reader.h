// Reads values of a step without changing it: from the step's memory while they lie there, and otherwise by computing
// them aside from the nearest that do.

#ifndef VIZ_PROBE_READER_H_
#define VIZ_PROBE_READER_H_

#include <functional>
#include <limits>
#include <map>
#include <span>
#include <vector>

#include "nnc/dynamic/observer.h"
#include "viz/record/records.h"

namespace nnc::probe {

// A moment is the number of a plan's kernels that have run.
class Reader {
 public:
  struct Want {
    int value;
    // An input that `visit` gets too, as it was before the step.
    int beside = -1;
  };
  // The tensors last only for the call.
  using Visit = std::function<void(int value, const Tensor&, record::Origin, const Tensor& beside)>;

  // One that does not follow the plan reads all that it can before the step runs.
  Reader(const ObservedStep& step, bool follows_plan);

  bool is_stored(int value) const { return homes_[value].until > homes_[value].from; }
  // False if it needs an input that is gone, or a collective's result that is not there yet.
  bool can_read(int value) const { return homes_[value].from != kNever; }

  // Once. Each value is wanted at most once; those that cannot be read are left out.
  void Ask(std::span<const Want> wants, Visit visit);
  // At each moment in turn, or only at 0 and with no bindings if it does not follow the plan.
  void ReadAt(int moment, const runtime::Bindings* bindings);

 private:
  static constexpr int kNever = std::numeric_limits<int>::max();

  // A stored value lies in `buffer` from one moment until before another. Any other can be computed at `from`.
  struct Home {
    int buffer = -1;
    int from = kNever;
    int until = 0;
  };
  struct Tasks {
    std::vector<int> stored;
    std::vector<int> computed;
    std::vector<int> to_copy;
    std::vector<int> to_release;
  };

  void FindHomesInPlan();
  void FindWhenComputable();
  Tensor Get(int value, const runtime::Bindings* bindings) const;

  const ObservedStep& step_;
  const symbolic::Graph& graph_;
  std::vector<Home> homes_;  // By value.
  Visit visit_;
  std::map<int, Tasks> tasks_;  // By moment.
  std::map<int, int> beside_;
  std::map<int, Tensor> copies_;
};

}  // namespace nnc::probe

#endif  // VIZ_PROBE_READER_H_
