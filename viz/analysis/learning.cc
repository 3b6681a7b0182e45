#include "viz/analysis/learning.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "viz/record/labels.h"

namespace nnc::analysis {
namespace {

using Kind = Flag::Kind;
using record::FormatNumber;

// A flag must hold at this many of the latest sampled steps, or at all if there are fewer.
constexpr int kWindow = 4;
constexpr double kDeadShare = 0.9;
constexpr double kVanishingRatio = 1e-6;
constexpr double kExplodingGrowth = 100;
constexpr double kExplodingFloor = 1;
constexpr double kExplodingSize = 1e6;
// Near this, as a rate decays, f32 begins to round updates away.
constexpr double kMovingRatio = 1e-5;

// One layer at one step. Its parameters count by their sizes, so that a bias before a batch norm, which has no
// gradient to speak of, does not stand for its layer.
struct Reading {
  double weight() const { return elements > 0 ? std::sqrt(weight_squares / elements) : NAN; }
  double gradient() const { return gradient_elements > 0 ? std::sqrt(gradient_squares / gradient_elements) : NAN; }
  double ratio() const { return is_updated && weight_squares > 0 ? std::sqrt(update_squares / weight_squares) : NAN; }
  double dead_share() const { return units > 0 ? 1.0 * dead / units : NAN; }
  bool is_present() const { return elements > 0 || fixed_elements > 0 || units > 0; }

  double elements = 0;
  double gradient_elements = 0;
  double fixed_elements = 0;  // Weights that take no gradient by the user's choice.
  double weight_squares = 0;
  double gradient_squares = 0;
  double update_squares = 0;
  bool is_updated = false;  // In this step: another optimiser may have it.
  int64_t units = 0;
  int64_t dead = 0;
};

struct History {
  std::string path;
  Item::Kind kind = Item::Kind::kGroup;
  std::vector<Reading> readings;  // One for each step.
};

// The first, the latest few, and others at a stride that changes seldom as the run grows.
std::vector<int64_t> ChooseSteps(std::vector<int64_t> steps, int64_t last, int max_points) {
  steps.erase(std::ranges::upper_bound(steps, last), steps.end());
  const size_t spread = std::max(max_points - kWindow, 1);
  const size_t stride = std::bit_ceil((steps.size() + spread - 1) / spread);
  std::vector<int64_t> chosen;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (i % stride == 0 || i + kWindow >= steps.size()) chosen.push_back(steps[i]);
  }
  return chosen;
}

class Collector {
 public:
  explicit Collector(size_t steps) : steps_(steps) {}

  void Add(size_t position, const record::Health& health, std::shared_ptr<const Index> index) {
    if (index != index_) Use(std::move(index));
    const record::Graph& graph = index_->graph();
    std::map<int, int> activations_in;
    for (const record::Health::Parameter& parameter : health.parameters) {
      if (is_fixed_[parameter.value]) continue;
      const double count = graph.values[parameter.value].layout.count();
      Reading& reading = At(position, LayerOfWeight(parameter.value));
      reading.elements += count;
      reading.weight_squares += count * parameter.weight_rms * parameter.weight_rms;
      reading.update_squares += count * parameter.update_rms * parameter.update_rms;
      reading.is_updated |= is_updated_[parameter.value];
      if (!parameter.gradient_rms) continue;
      reading.gradient_elements += count;
      reading.gradient_squares += count * *parameter.gradient_rms * *parameter.gradient_rms;
    }
    for (const int value : fixed_)
      At(position, LayerOfWeight(value)).fixed_elements += graph.values[value].layout.count();
    for (const auto& activation : health.activations) ++activations_in[index_->GroupOf(Item::Value(activation.value))];
    for (const auto& [value, units, dead] : health.activations) {
      const int group = index_->GroupOf(Item::Value(value));
      const bool is_its_scope = group != 0 && activations_in[group] == 1 && index_->groups()[group].groups.empty();
      Reading& reading = At(position, is_its_scope ? Item::Group(group) : Item::Value(value));
      reading.units = units;
      reading.dead = dead;
    }
  }

  std::vector<History> Finish() && { return std::move(layers_); }

 private:
  void Use(std::shared_ptr<const Index> index) {
    index_ = std::move(index);
    const record::Graph& graph = index_->graph();
    is_updated_.assign(graph.values.size(), false);
    for (const record::Update& update : graph.updates) is_updated_[update.input] = true;
    // A frozen parameter is an input like any other, and only its name tells.
    is_fixed_.assign(graph.values.size(), false);
    fixed_.clear();
    for (int id = 0; id < std::ssize(graph.values); ++id) {
      const record::Value& value = graph.values[id];
      if (value.kind != record::Value::Kind::kInput || is_updated_[id] || !value.name.ends_with(".weight")) continue;
      is_fixed_[id] = true;
      fixed_.push_back(id);
    }
  }

  Item LayerOfWeight(int value) const {
    const int group = index_->GroupOf(Item::Value(value));
    return group == 0 ? Item::Value(value) : Item::Group(group);
  }

  Reading& At(size_t position, Item layer) {
    const auto [known, is_new] = ids_.try_emplace({layer.kind, index_->path(layer)}, layers_.size());
    if (is_new) layers_.push_back({index_->path(layer), layer.kind, std::vector<Reading>(steps_)});
    return layers_[known->second].readings[position];
  }

  size_t steps_;
  std::shared_ptr<const Index> index_;
  std::vector<bool> is_updated_;
  std::vector<bool> is_fixed_;
  std::vector<int> fixed_;
  std::map<std::pair<Item::Kind, std::string>, size_t> ids_;
  std::vector<History> layers_;
};

class Judge {
 public:
  Judge(const std::vector<History>& layers, const std::vector<double>& steps)
      : steps_(steps), largest_gradient_(steps.size()), largest_ratio_(steps.size()) {
    for (const History& layer : layers) {
      for (size_t i = 0; i < steps.size(); ++i) {
        largest_gradient_[i] = std::fmax(largest_gradient_[i], layer.readings[i].gradient());
        largest_ratio_[i] = std::fmax(largest_ratio_[i], layer.readings[i].ratio());
        if (layer.readings[i].elements > 0 && layer.readings[i].update_squares != 0) has_any_moved_ = true;
      }
    }
  }

  std::vector<Flag> FlagsOf(const std::vector<Reading>& readings) const {
    std::vector<int> seen;
    for (int i = 0; i < std::ssize(readings); ++i) {
      if (readings[i].is_present()) seen.push_back(i);
    }
    const int last = seen.back();
    const Reading& now = readings[last];
    const int window = std::min<int>(kWindow, seen.size());
    std::vector<Flag> flags;
    // Raises the flag if it holds at the last `needed` steps.
    const auto check = [&](Kind kind, int needed, const std::function<bool(int)>& holds,
                           const std::function<std::string()>& reason) {
      const auto run = std::find_if_not(seen.rbegin(), seen.rend(), holds) - seen.rbegin();
      if (run >= needed) flags.push_back({kind, static_cast<int64_t>(steps_[seen[seen.size() - run]]), reason()});
    };
    // One step tells too little: a rate may start at 0, and a last layer of zeros passes no gradient back at first.
    const int several = std::max(window, 2);

    check(
        Kind::kDetached, window, [&](int i) { return readings[i].elements > 0 && readings[i].gradient_elements == 0; },
        [] { return "it gets no gradient: it is cut off from the loss, or the optimiser does not have it"; });
    check(
        Kind::kFrozen, window, [&](int i) { return readings[i].elements == 0 && readings[i].fixed_elements > 0; },
        [] { return "its weights are set to take no gradient"; });
    check(
        Kind::kFrozen, several,
        [&](int i) {
          const Reading& then = readings[i];
          const bool is_still = then.update_squares == 0 && then.weight_squares == now.weight_squares;
          return then.gradient() > 0 && is_still && (largest_ratio_[i] > kMovingRatio || !has_any_moved_);
        },
        [&] {
          return absl::StrCat("its gradient's RMS is ", FormatNumber(now.gradient()),
                              ", but its weights do not change");
        });
    check(
        Kind::kDead, window, [&](int i) { return readings[i].dead_share() >= kDeadShare; },
        [&] { return absl::StrCat(now.dead, " of its ", now.units, " units are 0 for the whole batch"); });
    check(
        Kind::kVanishing, several, [&](int i) { return IsVanishing(readings[i].gradient(), i); },
        [&] {
          return absl::StrCat("its gradient's RMS is ", FormatNumber(now.gradient()), ", and the largest layer's is ",
                              FormatNumber(largest_gradient_[last]));
        });
    check(
        Kind::kExploding, 1,
        [&](int i) { return readings[i].gradient_elements > 0 && IsExploding(readings[i].gradient()); },
        [&] {
          return absl::StrCat("its gradient's RMS is ", FormatNumber(now.gradient()), "; at step ",
                              static_cast<int64_t>(steps_[0]), " the largest layer's was ",
                              FormatNumber(largest_gradient_[0]));
        });
    return flags;
  }

 private:
  bool IsVanishing(double gradient, int i) const {
    return gradient < kVanishingRatio * largest_gradient_[i] && !IsExploding(largest_gradient_[i]);
  }
  bool IsExploding(double gradient) const {
    const double limit = std::max(kExplodingGrowth * largest_gradient_[0], kExplodingFloor);
    return !(gradient <= std::min(limit, kExplodingSize));
  }

  const std::vector<double>& steps_;
  std::vector<double> largest_gradient_;
  std::vector<double> largest_ratio_;
  bool has_any_moved_ = false;
};

// The op at which a layer first runs.
int PlaceOf(const Index& index, Item item) {
  if (item.kind == Item::Kind::kGroup && !index.groups()[item.id].ops.empty()) return index.groups()[item.id].ops[0];
  if (const int op = index.OpOf(item); op != kNone) return op;
  if (item.kind == Item::Kind::kValue && !index.consumers(item.id).empty()) return index.consumers(item.id)[0];
  return static_cast<int>(index.graph().ops.size());
}

Layer Summarize(const History& history) {
  Layer layer = {.path = history.path};
  for (const Reading& reading : history.readings) {
    if (reading.elements + reading.fixed_elements > 0) layer.parameters = reading.elements + reading.fixed_elements;
    if (reading.units > 0) layer.units = reading.units;
  }
  for (const Reading& reading : history.readings) {
    if (layer.units > 0) layer.dead_share.push_back(reading.dead_share());
    if (layer.parameters == 0) continue;
    layer.weight_rms.push_back(reading.weight());
    layer.gradient_rms.push_back(reading.gradient());
    layer.update_ratio.push_back(reading.ratio());
  }
  return layer;
}

}  // namespace

std::string_view Name(Kind kind) {
  return std::array{"detached", "frozen", "dead", "vanishing", "exploding"}[static_cast<int>(kind)];
}

std::string Rule(Kind kind) {
  const std::string when = absl::StrCat(", at each of the last ", kWindow, " sampled steps.");
  switch (kind) {
    case Kind::kDetached:
      return "None of its parameters gets a gradient" + when;
    case Kind::kFrozen:
      return absl::StrCat(
          "It takes no gradient by choice; or it has one, but stays exactly the same while another layer's "
          "update is above ",
          kMovingRatio, " of its weights, or while no layer has ever moved", when);
    case Kind::kDead:
      return absl::StrCat("At least ", kDeadShare * 100, "% of its units are 0 for the whole batch", when);
    case Kind::kVanishing:
      return absl::StrCat("Its gradient's RMS is below ", kVanishingRatio, " of the largest layer's", when);
    default:
      return absl::StrCat("Its gradient's RMS is not finite, or above ", kExplodingSize, ", or above both ",
                          kExplodingFloor, " and ", kExplodingGrowth,
                          " times the largest layer's at the first sampled step.");
  }
}

Learning AssessLearning(const Run& run, int64_t step, int max_points) {
  const std::vector<int64_t> steps = ChooseSteps(run.StepsOf(Run::Track::kHealth), step, max_points);
  Learning learning = {.steps = {steps.begin(), steps.end()}};
  Collector collector(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    const std::shared_ptr<const record::Health> health = run.HealthAt(steps[i]);
    const std::shared_ptr<const Index> index = health == nullptr ? nullptr : run.IndexOf(health->program);
    if (index == nullptr) continue;
    learning.index = index;
    collector.Add(i, *health, index);
  }
  if (learning.index == nullptr) return {};

  const std::vector<History> histories = std::move(collector).Finish();
  const Judge judge(histories, learning.steps);
  std::multimap<int, Layer> in_order;
  for (const History& history : histories) {
    const auto recent = history.readings.end() - std::min<int>(kWindow, steps.size());
    if (std::none_of(recent, history.readings.end(), std::mem_fn(&Reading::is_present))) continue;
    Layer layer = Summarize(history);
    layer.item = learning.index->Find(history.kind, history.path);
    layer.flags = judge.FlagsOf(history.readings);
    const int place = PlaceOf(*learning.index, layer.item);
    in_order.emplace(place, std::move(layer));
  }
  for (auto& [place, layer] : in_order) learning.layers.push_back(std::move(layer));
  return learning;
}

std::optional<GradientSizes> GradientSizesAt(const Run& run, int64_t step) {
  const std::shared_ptr<const Index> index = run.IndexAt(step);
  const std::shared_ptr<const record::Health> health = run.HealthAt(step);
  const std::shared_ptr<const Index> sampled = health == nullptr ? nullptr : run.IndexOf(health->program);
  if (index == nullptr || sampled == nullptr) return std::nullopt;

  const record::Graph& graph = index->graph();
  GradientSizes sizes = {health->step, std::vector<double>(graph.ops.size(), NAN),
                         std::vector<double>(index->groups().size(), NAN)};
  for (const record::Health::Parameter& parameter : health->parameters) {
    const Item value = index->Find(Item::Kind::kValue, sampled->path(Item::Value(parameter.value)));
    if (!value || !parameter.gradient_rms) continue;
    for (const int op : index->consumers(value.id)) {
      if (index->phase(op) == Phase::kForward) sizes.ops[op] = std::fmax(sizes.ops[op], *parameter.gradient_rms);
    }
  }
  const std::shared_ptr<const record::Samples> samples = run.SamplesAt(health->step);
  if (samples != nullptr && samples->step == health->step && samples->program == index->program().id) {
    for (int op = 0; op < std::ssize(graph.ops); ++op) {
      const int value = index->ValueOf(Item::Op(op));
      const int gradient = value == kNone ? kNone : index->gradient(value);
      const auto sample = std::ranges::lower_bound(samples->samples, gradient, {}, &record::Sample::value);
      if (gradient == kNone || sample == samples->samples.end() || sample->value != gradient) continue;
      sizes.ops[op] = std::hypot(sample->statistics.mean, sample->statistics.deviation);
    }
  }
  for (int id = static_cast<int>(sizes.groups.size()) - 1; id >= 0; --id) {
    const Group& group = index->groups()[id];
    for (const int op : group.ops) sizes.groups[id] = std::fmax(sizes.groups[id], sizes.ops[op]);
    if (id > 0) sizes.groups[group.parent] = std::fmax(sizes.groups[group.parent], sizes.groups[id]);
  }
  return sizes;
}

}  // namespace nnc::analysis
