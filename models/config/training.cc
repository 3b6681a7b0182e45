// The "optimizer" and the "schedule" of a configuration.

#include <algorithm>
#include <cmath>
#include <utility>
#include <variant>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "models/config/config.h"
#include "models/config/reader.h"
#include "models/optim/adam.h"
#include "models/optim/rmsprop.h"
#include "models/optim/sgd.h"

namespace nnc {
namespace {

using configuration::Blame;
using configuration::WithType;
using configuration::Words;

// Where each option's value goes.
using Fields = std::vector<std::pair<std::string_view, std::variant<double*, bool*>>>;

Fields FieldsOf(SgdOptions& o) {
  return {{"momentum", &o.momentum}, {"dampening", &o.dampening}, {"nesterov", &o.nesterov}};
}
template <WeightDecay kDecay>
Fields FieldsOf(BasicAdamOptions<kDecay>& o) {
  return {{"beta1", &o.beta1}, {"beta2", &o.beta2}, {"eps", &o.eps}, {"amsgrad", &o.amsgrad}};
}
Fields FieldsOf(LambOptions& o) { return {{"beta1", &o.beta1}, {"beta2", &o.beta2}, {"eps", &o.eps}}; }
Fields FieldsOf(RmsPropOptions& o) {
  return {{"alpha", &o.alpha}, {"eps", &o.eps}, {"momentum", &o.momentum}, {"centered", &o.centered}};
}
Fields FieldsOf(AdagradOptions& o) {
  return {{"lr_decay", &o.lr_decay}, {"initial_accumulator_value", &o.initial_accumulator_value}, {"eps", &o.eps}};
}

// Changes what `group` mentions. It may have the other `keys` too.
void ReadFields(const Json& group, std::string_view type, Fields fields, Regularization& regularization,
                const Words& keys) {
  fields.insert(fields.end(), {{"l1", &regularization.l1}, {"l2", &regularization.l2}});
  Words options;
  for (const auto& field : fields) options.push_back(field.first);
  options.insert(options.end(), {"max_grad_norm", "max_norm"});
  configuration::AllowOptions(group, type, options, keys);
  for (const auto& field : fields) {
    std::visit([&](auto* value) { *value = group.Get(field.first, *value); }, field.second);
  }
  if (const Json* bound = group.Find("max_grad_norm")) regularization.max_grad_norm = bound->AsDouble();
  if (const Json* bound = group.Find("max_norm")) regularization.max_norm = bound->AsDouble();
}

// A pattern, a list of which any one must hold, or an object of which all must.
Selector ReadSelector(const Json& value) {
  if (value.is_string()) return value.AsString();
  std::vector<Selector> parts;
  if (value.is_array()) {
    for (const Json& item : value.items()) parts.push_back(ReadSelector(item));
    return Selector::AnyOf(std::move(parts));
  }
  value.AllowOnly({"name", "kind", "index", "rank", "not"});
  if (const Json* name = value.Find("name")) parts.push_back(ReadSelector(*name));
  if (const Json* kind = value.Find("kind")) {
    parts.push_back(kind->AsChoice({"weight", "bias"}) == 0 ? Selector::Weights() : Selector::Biases());
  }
  if (const Json* index = value.Find("index")) parts.push_back(Selector::Index(index->AsInt(0)));
  if (const Json* rank = value.Find("rank")) {
    parts.emplace_back([n = rank->AsInt(0, kMaxRank)](std::string_view, const Tensor& p) { return p.rank() == n; });
  }
  if (const Json* others = value.Find("not")) parts.push_back(!ReadSelector(*others));
  return Selector::AllOf(std::move(parts));
}

// Without a model, the groups are checked but select nothing.
template <typename Kind>
std::unique_ptr<Optimizer> Make(const Json& description, const Module* model) {
  auto optimizer = std::make_unique<Kind>(model != nullptr ? *model : Module());
  const auto read = [&](const Json& group, int index, const Words& keys) {
    auto& o = optimizer->options(index);
    Fields fields = FieldsOf(o);
    fields.insert(fields.begin(), {{"lr", &o.lr}, {"weight_decay", &o.weight_decay}, {"grad_scale", &o.grad_scale}});
    ReadFields(group, description.Get<std::string>("type", "adamw"), fields, optimizer->regularization(index), keys);
    Blame(group, [&] {
      o.Check();
      optimizer->regularization(index).Check();
    });
  };
  read(description, 0, {"type", "groups"});
  const Json* groups = description.Find("groups");
  if (groups == nullptr) return optimizer;
  if (std::ssize(groups->items()) > configuration::kMaxGroups) {
    groups->Fail("there may be at most " + std::to_string(configuration::kMaxGroups));
  }
  for (int index = 0; const Json& group : groups->items()) {
    const Words keys = {"select", "if", "unless"};
    if (group.Find("select") == nullptr) read(group, 0, keys);  // Names it if it is misspelt.
    const Selector selector = ReadSelector(group["select"]);
    // One that does not apply stays as an empty group, so that it is checked and the others keep their numbers.
    if (configuration::IsOn(group) && model != nullptr) {
      Blame(group["select"], [&] { optimizer->AddGroup({*model, selector}); });
    } else {
      optimizer->AddGroup(std::vector<Tensor>());
    }
    read(group, ++index, keys);
  }
  return optimizer;
}

std::unique_ptr<Optimizer> ReadOptimizer(const Json& section, const Module* model) {
  static constexpr std::array kMakers = {Make<Sgd>, Make<Adam>, Make<AdamW>, Make<RmsProp>, Make<Adagrad>, Make<Lamb>};
  const Json description = WithType(section);
  const Json* type = description.Find("type");
  if (type == nullptr) return Make<AdamW>(description, model);
  return kMakers[type->AsChoice({"sgd", "adam", "adamw", "rmsprop", "adagrad", "lamb"})](description, model);
}

// A number of steps, or a share of the run such as "5%".
int64_t ReadSteps(const Json& value, int64_t total_steps, int64_t least) {
  if (!value.is_string()) return value.AsInt(least);
  std::string_view text = value.AsString();
  double percent = 0;
  if (!absl::ConsumeSuffix(&text, "%") || !absl::SimpleAtod(text, &percent) || !(percent >= 0 && percent <= 100)) {
    value.Fail(R"(expected a number of steps, or a share of the run from "0%" to "100%")");
  }
  if (percent == 0 && least > 0) value.Fail("must be more than 0%");
  return std::max<int64_t>(std::llround(static_cast<double>(total_steps) * percent / 100), least);
}

double ReadFactor(const Json& schedule, std::string_view key, double fallback) {
  const double factor = schedule.Get(key, fallback);
  if (factor < 0) schedule[key].Fail("must not be negative");
  return factor;
}

}  // namespace

void Config::CheckOptimizer() const { ReadOptimizer(Section("optimizer"), nullptr); }

std::unique_ptr<Optimizer> Config::MakeOptimizer(const Module& model) const {
  return ReadOptimizer(Section("optimizer"), &model);
}

Schedule Config::MakeSchedule(int64_t total_steps) const {
  enum Type : uint8_t { kConstant, kStep, kExponential, kCosine };
  const Json schedule = WithType(Section("schedule"));
  const Json* name = schedule.Find("type");
  const int type = name == nullptr ? kConstant : name->AsChoice({"constant", "step", "exponential", "cosine"});
  Words keys = std::array{Words{"factor"}, Words{"period", "gamma"}, Words{"period", "gamma", "staircase"},
                          Words{"steps", "last"}}[type];
  keys.insert(keys.end(), {"type", "warm_up", "warm_up_from"});
  schedule.AllowOnly(keys);

  const auto steps = [&](std::string_view key, int64_t fallback, int64_t least) {
    const Json* value = schedule.Find(key);
    return value == nullptr ? std::max(fallback, least) : ReadSteps(*value, total_steps, least);
  };
  const int64_t warm_up = steps("warm_up", 0, 0);
  Schedule after = ConstantSchedule();
  if (type == kCosine) {
    after = CosineSchedule(steps("steps", total_steps - warm_up, 1), ReadFactor(schedule, "last", 0));
  } else if (type == kStep) {
    after = StepSchedule(ReadSteps(schedule["period"], total_steps, 1), ReadFactor(schedule, "gamma", 0.1));
  } else if (type == kExponential) {
    const auto make = schedule.Get("staircase", false) ? StepSchedule : ExponentialSchedule;
    after = make(steps("period", 1, 1), ReadFactor(schedule, "gamma", schedule["gamma"].AsDouble()), Location());
  }
  return [whole = WarmUpSchedule(warm_up, std::move(after), ReadFactor(schedule, "warm_up_from", 0)),
          factor = ReadFactor(schedule, "factor", 1)](int64_t step) { return factor * whole(step); };
}

}  // namespace nnc
