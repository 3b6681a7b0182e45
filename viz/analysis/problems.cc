#include "viz/analysis/problems.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "viz/record/labels.h"

namespace nnc::analysis {
namespace {

using record::FormatNumber;

void PointAt(Item item, Finding& finding) {
  finding.item = item;
  finding.path = finding.index->path(item);
  finding.source = finding.index->SourceLine(finding.index->OpOf(item));
}

std::string CountBad(const record::Statistics& statistics) {
  std::vector<std::string> parts;
  if (statistics.nans > 0) parts.push_back(absl::StrCat(statistics.nans, " NaN"));
  if (statistics.infinities > 0) parts.push_back(absl::StrCat(statistics.infinities, " infinite"));
  if (parts.empty()) return "";
  return absl::StrCat(absl::StrJoin(parts, " and "), " of ", statistics.count, " elements.");
}

// What a step is for: its loss and weights, their gradients and updates, and without a loss its outputs.
bool Matters(const Index& index, int value) {
  const record::Graph& graph = index.graph();
  const auto is_parameter = [&](int id) {
    return id != kNone && graph.values[id].kind == record::Value::Kind::kParameter;
  };
  return value == graph.loss || is_parameter(value) || is_parameter(index.primal(value)) ||
         std::ranges::count(graph.updates, value, &record::Update::value) > 0 ||
         (graph.loss == kNone && std::ranges::count(graph.outputs, value) > 0);
}

// Masks hold infinities on purpose, and data may mark its gaps with NaN, so only a NaN that does harm counts.
std::optional<Finding> FindSampledNan(const Run& run, int64_t step) {
  const std::shared_ptr<const record::Samples> samples = run.SamplesAt(step);
  if (samples == nullptr) return std::nullopt;
  Finding finding = {.kind = Finding::Kind::kNotFinite, .step = samples->step, .index = run.IndexOf(samples->program)};
  if (finding.index == nullptr) return std::nullopt;
  const auto is_harmed = [&](const record::Sample& sample) {
    return sample.statistics.nans > 0 && Matters(*finding.index, sample.value);
  };
  if (std::ranges::none_of(samples->samples, is_harmed)) return std::nullopt;
  const auto first = std::ranges::find_if(samples->samples, [&](const record::Sample& sample) {
    return sample.statistics.nans > 0 &&
           (finding.index->graph().values[sample.value].kind != record::Value::Kind::kInput || is_harmed(sample));
  });
  PointAt(Item::Value(first->value), finding);
  finding.title = finding.path + " holds NaN";
  finding.detail = CountBad(first->statistics) + " It is the first sampled value that does, and may not be the cause.";
  return finding;
}

std::optional<Finding> FindBadLoss(const Run& run, int64_t step) {
  const std::optional<record::Progress> bad = run.FirstNotFiniteLoss();
  if (!bad || bad->step > step) return std::nullopt;
  Finding finding = {.kind = Finding::Kind::kNotFinite,
                     .step = bad->step,
                     .index = run.IndexOf(bad->program),
                     .title = "the loss became " + FormatNumber(*bad->loss),
                     .detail = "The NaN guard did not stop this step. Turn it on to find the op and its line."};
  if (finding.index != nullptr) PointAt(Item::Value(finding.index->graph().loss), finding);
  return finding;
}

}  // namespace

Finding FindingOf(const record::Problem& failure, std::shared_ptr<const Index> index) {
  Finding finding = {.step = failure.step, .index = std::move(index), .failure = failure};
  if (finding.index == nullptr || failure.value == kNone) {
    finding.title = "the NaN guard stopped a step";
    finding.detail = failure.message;
    return finding;
  }
  const Index& program = *finding.index;
  PointAt(Item::Value(failure.value), finding);
  const std::string element = absl::StrCat(FormatNumber(failure.element.AsDouble()),
                                           failure.index.empty() ? "" : " at " + ToString(failure.index));
  finding.detail = CountBad(failure.statistics);
  if (failure.op == kNone) {
    finding.title = absl::StrCat(finding.path, " held ", element, " before the step began");
    return finding;
  }

  const record::Op& op = program.graph().ops[failure.op];
  std::string who = program.Label(Item::Op(failure.op));
  if (op.backward) {
    absl::StrAppend(&who, ", in the gradient", op.forward == kNone ? "" : " of ", program.Label(Item::Op(op.forward)),
                    ",");
  }
  finding.title = absl::StrCat(who, " gave ", element);
  std::vector<std::string> sources;
  for (const record::Problem::Operand& operand : failure.operands) {
    const record::Statistics& range = operand.statistics;
    std::string text = operand.element ? FormatNumber(operand.element->AsDouble())
                                       : absl::StrCat(FormatNumber(range.min), " to ", FormatNumber(range.max));
    if (operand.value != kNone && !program.graph().values[operand.value].is_number()) {
      absl::StrAppend(&text, " in ", program.path(Item::Value(operand.value)));
    }
    sources.push_back(std::move(text));
  }
  if (!sources.empty()) absl::StrAppend(&finding.detail, " Computed from ", absl::StrJoin(sources, " and "), ".");
  return finding;
}

std::vector<Finding> FindProblems(const Run& run, int64_t step) {
  return FindProblems(run, step, AssessLearning(run, step));
}

std::vector<Finding> FindProblems(const Run& run, int64_t step, const Learning& learning) {
  std::vector<Finding> findings;
  for (const record::Problem& failure : run.failures()) {
    findings.push_back(FindingOf(failure, run.IndexOf(failure.program)));
  }
  for (std::optional<Finding> finding : {FindBadLoss(run, step), FindSampledNan(run, step)}) {
    if (finding && std::ranges::count(run.failures(), finding->step, &record::Problem::step) == 0) {
      findings.push_back(*std::move(finding));
    }
  }
  if (findings.empty() && run.status().state == record::Status::State::kFailed) {
    findings.push_back({.step = run.status().step,
                        .title = "the program ended with an error",
                        .detail = "It was not the NaN guard's, so only the program's own output says what it was."});
  }
  // Causes first: a dead layer makes the gradients before it vanish.
  using enum Flag::Kind;
  for (const Flag::Kind kind : {kExploding, kDead, kDetached, kFrozen, kVanishing}) {
    for (const Layer& layer : learning.layers) {
      const auto flag = std::ranges::find(layer.flags, kind, &Flag::kind);
      if (flag == layer.flags.end()) continue;
      const bool is_of_gradient = kind == kExploding || kind == kVanishing;
      const std::vector<int> ops = learning.index->OpsOf(layer.item);
      std::string detail = flag->reason + ".";
      detail[0] = absl::ascii_toupper(detail[0]);
      findings.push_back(
          {.kind = Finding::Kind::kLayer,
           .step = flag->since,
           .index = learning.index,
           .item = layer.item,
           .path = layer.path,
           .title = absl::StrCat(is_of_gradient ? "the gradient of " : "", layer.path, " is ", Name(kind)),
           .detail = std::move(detail),
           .source = ops.empty() ? "" : learning.index->SourceLine(ops.front())});
    }
  }
  return findings;
}

std::vector<int> NotFiniteValues(const Run& run, int64_t step) {
  const std::shared_ptr<const Index> index = run.IndexAt(step);
  if (index == nullptr) return {};
  std::vector<int> values;
  const auto add = [&](int program, int value) {
    const std::shared_ptr<const Index> owner = run.IndexOf(program);
    if (owner == nullptr || value == kNone) return;
    if (const Item item = index->Find(Item::Kind::kValue, owner->path(Item::Value(value)))) values.push_back(item.id);
  };
  if (const std::shared_ptr<const record::Samples> samples = run.SamplesAt(step)) {
    for (const record::Sample& sample : samples->samples) {
      if (!sample.statistics.is_finite()) add(samples->program, sample.value);
    }
  }
  for (const record::Problem& failure : run.failures()) {
    if (failure.step > step) continue;
    add(failure.program, failure.value);
    for (const int value : failure.path) add(failure.program, value);
  }
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

}  // namespace nnc::analysis
