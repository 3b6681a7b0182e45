#include "viz/guard/diagnose.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/observer.h"
#include "nnc/ops/comparison.h"
#include "nnc/ops/reduction.h"
#include "viz/guard/check.h"
#include "viz/guard/evaluate.h"
#include "viz/guard/statistics.h"
#include "viz/record/labels.h"

namespace nnc::guard {
namespace {

using record::kNone;

struct Condition {
  enum class State : uint8_t { kHealthy, kMask, kBad };

  record::Statistics statistics;
  State state = State::kHealthy;
  // The bad operand that spoiled it. A bad value without one is a cause.
  int spoiled_by = kNone;
  bool overflows = false;  // It holds +inf.
  bool is_constant = false;
};
using State = Condition::State;

class Search {
 public:
  Search(const symbolic::Graph& graph, const KnownValues& known)
      : graph_(graph), known_(known), conditions_(graph.values.size()) {}

  std::optional<Finding> Run() && {
    const std::vector<int> checked = CheckedValues(graph_);
    if (!checked.empty()) ExamineUpTo(std::ranges::max(checked) + 1);
    for (const int end : checked) {
      if (!conditions_[end].statistics.is_finite()) return Report(PathTo(end));
    }

    const int count = static_cast<int>(graph_.values.size());
    ExamineUpTo(count);
    for (const symbolic::Update& update : graph_.updates) {
      if (conditions_[update.value].state != State::kBad) continue;
      if (std::vector<int> path = PathTo(update.value); IsResult(path.front())) return Report(std::move(path));
    }
    for (int id = 0; id < count; ++id) {
      const Condition& condition = conditions_[id];
      const bool is_cause = IsResult(id) && condition.state == State::kBad && condition.spoiled_by == kNone;
      if (is_cause && (condition.statistics.nans > 0 || condition.overflows)) return Report({id});
    }
    return std::nullopt;
  }

 private:
  bool IsResult(int id) const { return graph_.values[id].producer >= 0; }
  bool IsAtHand(int id) const { return graph_.values[id].is_number() || known_(id).defined(); }
  std::span<const symbolic::Operand> OperandsOf(int id) const {
    return IsResult(id) ? graph_.OperandsOf(graph_.nodes[graph_.values[id].producer])
                        : std::span<const symbolic::Operand>();
  }

  void ExamineUpTo(int end) {
    std::vector<int> wanted;
    for (; examined_ < end; ++examined_) {
      const int producer = graph_.values[examined_].producer;
      if (producer >= 0 ? !IsPartOfCheck(graph_.nodes[producer]) : IsAtHand(examined_)) wanted.push_back(examined_);
    }
    Evaluate(graph_, wanted, known_, [&](int id, const Tensor& tensor) { Examine(id, tensor); });
  }

  void Examine(int id, const Tensor& tensor) {
    Condition& condition = conditions_[id];
    const symbolic::Value& value = graph_.values[id];
    condition.statistics = StatisticsOf(tensor);
    condition.is_constant = !value.is_input();
    bool reads_mask = false;
    for (const symbolic::Operand& operand : OperandsOf(id)) {
      const Condition& read = conditions_[operand.value];
      condition.is_constant &= read.is_constant;
      reads_mask |= read.state == State::kMask;
      if (read.state == State::kBad && Outranks(operand.value, condition.spoiled_by))
        condition.spoiled_by = operand.value;
    }
    samples_.push_back(
        {id, IsResult(id) ? record::Origin::kRecomputed : record::Origin::kStored, condition.statistics});
    if (condition.statistics.is_finite()) return;

    condition.overflows = Any(tensor == std::numeric_limits<double>::infinity()).Item<bool>();
    const bool is_given = condition.is_constant || reads_mask || (value.is_input() && !condition.overflows);
    const bool is_mask = is_given && condition.statistics.nans == 0 && condition.spoiled_by == kNone;
    condition.state = is_mask ? State::kMask : State::kBad;
  }

  // An infinity may be meant, and a NaN never is.
  bool Outranks(int operand, int other) const {
    const auto rank = [&](int id) { return std::pair(conditions_[id].statistics.nans == 0, id); };
    return other == kNone || rank(operand) < rank(other);
  }

  std::vector<int> PathTo(int end) const {
    std::vector<int> path;
    for (int id = end; id != kNone;
         id = conditions_[id].state == State::kMask ? MaskBefore(id) : conditions_[id].spoiled_by) {
      path.push_back(id);
    }
    std::ranges::reverse(path);
    return path;
  }

  // A mask that reaches the loss is a cause after all.
  int MaskBefore(int id) const {
    for (const symbolic::Operand& operand : OperandsOf(id)) {
      if (conditions_[operand.value].state == State::kMask && !graph_.values[operand.value].is_number()) {
        return operand.value;
      }
    }
    return kNone;
  }

  Finding Report(std::vector<int> path) {
    const int cause = path.front();
    std::vector<int> wanted = {cause};
    for (const symbolic::Operand& operand : OperandsOf(cause)) wanted.push_back(operand.value);
    std::map<int, Tensor> tensors;
    Evaluate(graph_, wanted, known_, [&](int id, const Tensor& tensor) { tensors[id] = tensor; });
    for (record::Sample& sample : samples_) {
      if (tensors.contains(sample.value)) sample.histogram = HistogramOf(tensors[sample.value], sample.statistics);
    }

    record::Problem problem{.op = graph_.values[cause].producer,
                            .value = cause,
                            .index = FirstBadIndex(tensors[cause], conditions_[cause].statistics.nans > 0),
                            .statistics = conditions_[cause].statistics,
                            .path = std::move(path)};
    problem.element = ElementAt(tensors[cause], problem.index);
    for (const symbolic::Operand& operand : OperandsOf(cause)) {
      Layout view = operand.type.layout;
      view.offset += tensors[operand.value].layout().offset;
      const Tensor read = tensors[operand.value].AsStrided(view);
      problem.operands.push_back({operand.value, StatisticsOf(read), ElementBehind(cause, problem.index, read)});
    }
    return {std::move(problem), std::move(samples_)};
  }

  static Dims FirstBadIndex(const Tensor& tensor, bool wants_nan) {
    const Tensor is_bad = wants_nan ? IsNan(tensor) : IsFinite(tensor) == false;
    auto position = ArgMax(is_bad.Reshape({-1}).To(kInt32), 0).Item<int64_t>();
    Dims index = tensor.shape();
    for (int axis = index.size() - 1; axis >= 0; --axis) {
      index[axis] = position % tensor.shape()[axis];
      position /= tensor.shape()[axis];
    }
    return index;
  }

  // With NumPy's broadcasting.
  static Number ElementAt(Tensor tensor, const Dims& index) {
    for (int axis = index.size() - tensor.rank(); axis < index.size(); ++axis) {
      tensor = tensor[tensor.shape()[0] == 1 ? 0 : index[axis]];
    }
    return IsFloat(tensor.dtype()) ? Number(tensor.Item<double>()) : Number(tensor.Item<int64_t>());
  }

  std::optional<Number> ElementBehind(int result, const Dims& index, const Tensor& operand) const {
    if (operand.count() == 1) return ElementAt(operand.Reshape({}), {});
    const symbolic::Value& value = graph_.values[result];
    const auto fits = [](int64_t size, int64_t whole) { return size == 1 || size == whole; };
    const bool is_one_to_one =
        record::FamilyOf(graph_.nodes[value.producer].op->name) == record::Family::kElementwise &&
        operand.rank() <= index.size() &&
        std::equal(operand.shape().begin(), operand.shape().end(), value.layout.shape.end() - operand.rank(), fits);
    return is_one_to_one ? std::optional(ElementAt(operand, index)) : std::nullopt;
  }

  const symbolic::Graph& graph_;
  const KnownValues& known_;
  std::vector<Condition> conditions_;  // By value.
  int examined_ = 0;
  std::vector<record::Sample> samples_;
};

std::string Describe(const record::Graph& graph, const record::Problem::Operand& operand) {
  if (operand.element) return record::FormatNumber(operand.element->AsDouble());
  const record::Statistics& statistics = operand.statistics;
  return absl::StrCat(TypeOf(graph.values[operand.value]), " in [", record::FormatNumber(statistics.min), ", ",
                      record::FormatNumber(statistics.max), "]",
                      statistics.infinities > 0 ? absl::StrCat(" with ", statistics.infinities, " infinite") : "");
}

// As in "; it spoiled the loss".
std::string DescribeDamage(const record::Graph& graph, const record::Paths& paths, int end) {
  if (end == graph.loss) return "; it spoiled the loss";
  for (int id = 0; id < std::ssize(graph.values); ++id) {
    const record::Value& value = graph.values[id];
    if (value.is_input() && value.gradient == end) return "; it spoiled the gradient of " + paths.values[id];
  }
  const auto update = std::ranges::find(graph.updates, end, &record::Update::value);
  return update == graph.updates.end() ? "" : "; it would have spoiled " + paths.values[update->input];
}

std::string Describe(const record::Graph& graph, const record::Problem& problem) {
  const record::Paths paths(graph);
  std::string text = absl::StrCat(record::FormatNumber(problem.element.AsDouble()),
                                  problem.index.empty() ? "" : " at " + ToString(problem.index));
  if (problem.op == kNone) {
    text = absl::StrCat(paths.values[problem.value], " came into the step with ", text);
  } else {
    const record::Op& op = graph.ops[problem.op];
    const auto describe = [&](std::string* list, const auto& operand) { *list += Describe(graph, operand); };
    text = absl::StrCat(paths.ops[problem.op],
                        op.forward == kNone ? "" : absl::StrCat(", in the gradient of ", paths.ops[op.forward], ","),
                        " gave ", text, problem.operands.empty() ? "" : " from ",
                        absl::StrJoin(problem.operands, " and ", describe));
  }
  return record::Printable(text + DescribeDamage(graph, paths, problem.path.back()));
}

}  // namespace

std::optional<Finding> Diagnose(const symbolic::Graph& graph, const KnownValues& known) {
  const Unobserved unobserved;
  const NoGrad no_grad;
  const OnDevice on_device(graph.device);
  return Search(graph, known).Run();
}

Failure FailureOf(record::Program program, int64_t step, std::optional<Finding> finding) {
  Failure failure{std::move(program)};
  if (finding) {
    failure.problem = std::move(finding->problem);
    failure.problem.message = Describe(failure.program.graph, failure.problem);
    failure.samples.samples = std::move(finding->samples);
  } else {
    failure.problem.message = "the loss or a gradient was not finite, but all are when the step runs op by op";
  }
  failure.problem.step = failure.samples.step = step;
  failure.problem.program = failure.samples.program = failure.program.id;
  return failure;
}

}  // namespace nnc::guard
