#include "viz/analysis/divergence.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "viz/analysis/matching.h"

namespace nnc::analysis {
namespace {

// A recomputed sum may add its terms in another order.
constexpr double kRecomputedTolerance = 1e-5;

bool Agree(double a, double b, double tolerance = 0) {
  return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= tolerance;
}

// Empty if nothing differs.
std::string Difference(const record::Sample& before, const record::Sample& after) {
  const record::Statistics& a = before.statistics;
  const record::Statistics& b = after.statistics;
  const bool is_exact = before.origin == after.origin;
  const double tolerance = is_exact ? 0 : kRecomputedTolerance * std::max(std::abs(a.min), std::abs(a.max));
  const std::array<std::tuple<const char*, double, double, double>, 8> measures = {{
      {"elements ", a.count, b.count, 0},
      {"NaNs ", a.nans, b.nans, 0},
      {"infinities ", a.infinities, b.infinities, 0},
      {"mean ", a.mean, b.mean, tolerance},
      {"std ", a.deviation, b.deviation, tolerance},
      {"min ", a.min, b.min, tolerance},
      {"max ", a.max, b.max, tolerance},
      {"zeros ", a.zeros, b.zeros, is_exact ? 0 : a.count},
  }};
  for (const auto& [name, old, now, allowed] : measures) {
    if (!Agree(old, now, allowed)) return name + Arrow(old, now);
  }
  return "";
}

// Finds the first value that differs at one step. Inputs come first, and then results as they are computed.
class StepComparer {
 public:
  StepComparer(const Run& before, const Run& after) : before_(before), after_(after) {}

  // Nothing if they agree. `compared` is set if there was anything to compare.
  std::optional<Divergence> Compare(int64_t step, bool& compared) {
    step_ = step;
    compared_ = false;
    first_.reset();
    CompareSamples(before_.SamplesAt(step).get(), after_.SamplesAt(step).get());
    CompareHealth(before_.HealthAt(step).get(), after_.HealthAt(step).get());
    const std::optional<record::Progress> a = before_.ProgressAt(step);
    const std::optional<record::Progress> b = after_.ProgressAt(step);
    if (a && b && a->loss && b->loss && AreOfStep(&*a, &*b)) {
      compared_ = true;
      if (!Agree(*a->loss, *b->loss) && Use(a->program, b->program)) {
        Note(a_->graph().loss, b_->graph().loss, a_->graph().loss, "loss " + Arrow(*a->loss, *b->loss));
      }
    }
    compared = compared_;
    return first_;
  }

 private:
  bool AreOfStep(const auto* a, const auto* b) const { return a && b && a->step == step_ && b->step == step_; }

  bool Use(int before, int after) {
    std::shared_ptr<const Index> a = before_.IndexOf(before);
    std::shared_ptr<const Index> b = after_.IndexOf(after);
    if (a == nullptr || b == nullptr) return false;
    if (a != a_ || b != b_) mapping_.emplace(*a, *b, MatchPrograms(*a, *b));
    a_ = std::move(a);
    b_ = std::move(b);
    return true;
  }

  // It differs no later than where value `known_at` is computed.
  void Note(int before, int after, int known_at, std::string detail) {
    const int place =
        known_at == kNone ? static_cast<int>(a_->graph().ops.size()) : a_->graph().values[known_at].producer;
    if (first_ && place >= first_place_) return;
    first_place_ = place;
    const auto now = [&](const Run& run, const Index& index, int value) {
      const std::shared_ptr<const Index> current = run.IndexAt(step_);
      return current == nullptr ? Item() : current->Find(Item::Kind::kValue, index.path(Item::Value(value)));
    };
    first_ = {step_, now(before_, *a_, before), now(after_, *b_, after),
              after == kNone ? "loss" : b_->path(Item::Value(after)), std::move(detail)};
  }

  void CompareSamples(const record::Samples* a, const record::Samples* b) {
    if (!AreOfStep(a, b) || !Use(a->program, b->program)) return;
    for (const record::Sample& sample : a->samples) {
      const int value = mapping_->values[sample.value];
      const auto other = std::ranges::lower_bound(b->samples, value, {}, &record::Sample::value);
      if (value == kNone || other == b->samples.end() || other->value != value) continue;
      compared_ = true;
      std::string detail = Difference(sample, *other);
      if (!detail.empty()) Note(sample.value, value, sample.value, std::move(detail));
    }
  }

  void CompareHealth(const record::Health* a, const record::Health* b) {
    if (!AreOfStep(a, b) || !Use(a->program, b->program)) return;
    std::map<int, const record::Health::Parameter*> others;
    for (const auto& parameter : b->parameters) others[parameter.value] = &parameter;
    for (const auto& [value, weight, gradient, update] : a->parameters) {
      const auto found = others.find(mapping_->values[value]);
      if (found == others.end()) continue;
      compared_ = true;
      const record::Health::Parameter& other = *found->second;
      const auto check = [&, id = value](const char* name, double old, double now, int known_at) {
        if (!Agree(old, now)) Note(id, other.value, known_at, name + Arrow(old, now));
      };
      check("RMS ", weight, other.weight_rms, value);
      if (gradient && other.gradient_rms) check("gradient's RMS ", *gradient, *other.gradient_rms, a_->gradient(value));
      check("update's RMS ", update, other.update_rms, kNone);
    }
  }

  const Run& before_;
  const Run& after_;
  std::shared_ptr<const Index> a_;
  std::shared_ptr<const Index> b_;
  std::optional<Mapping> mapping_;
  int64_t step_ = 0;
  bool compared_ = false;
  std::optional<Divergence> first_;
  int first_place_ = 0;
};

// The first step after this one that the run has anything of.
std::optional<int64_t> NextStep(const Run& run, int64_t step) {
  const std::optional<int64_t> sampled = run.SampledAfter(step);
  const std::optional<record::Progress> progress = run.ProgressAfter(step);
  return progress ? std::min(progress->step, sampled.value_or(kLatest)) : sampled;
}

// The first failure of `run` at a step that `other` got through.
std::optional<Divergence> FailureOfOne(const Run& run, const Run& other, const char* which) {
  for (const record::Problem& failure : run.failures()) {
    if (!other.has_steps() || other.last_step() < failure.step) break;
    if (std::ranges::count(other.failures(), failure.step, &record::Problem::step) > 0) continue;
    const std::shared_ptr<const Index> index = run.IndexOf(failure.program);
    const bool is_located = index != nullptr && failure.value != kNone;
    return Divergence{.step = failure.step,
                      .path = is_located ? index->path(Item::Value(failure.value)) : "loss",
                      .detail = absl::StrCat("the NaN guard stopped only the ", which, " run")};
  }
  return std::nullopt;
}

}  // namespace

std::string Arrow(std::string_view before, std::string_view after) { return absl::StrCat(before, " → ", after); }

std::string Arrow(double before, double after) {
  int digits = 4;
  const auto print = [&](double number) { return absl::StrFormat("%.*g", digits, number); };
  while (digits < 17 && print(before) == print(after)) ++digits;
  return Arrow(print(before), print(after));
}

void FindDivergence(const Run& before, const Run& after, Diff& diff) {
  StepComparer comparer(before, after);
  for (int64_t done = -1; !diff.divergence;) {
    const std::optional<int64_t> a = NextStep(before, done);
    const std::optional<int64_t> b = NextStep(after, done);
    if (!a || !b) break;
    done = std::max(*a, *b) - (a == b ? 0 : 1);
    bool compared = false;
    if (a == b) diff.divergence = comparer.Compare(done, compared);
    diff.steps_compared += compared ? 1 : 0;
  }
  for (const auto& failure : {FailureOfOne(before, after, "first"), FailureOfOne(after, before, "second")}) {
    if (failure && (!diff.divergence || failure->step < diff.divergence->step)) diff.divergence = failure;
  }
}

}  // namespace nnc::analysis
