// Picks some of a model's parameters, for the tools of parameter_tools.h and for an optimiser's groups.
//
//   nnc::Selector encoder = "encoder";                                  // All inside that layer.
//   nnc::Selector gains = "blocks.*.norm.weight";                       // * stands for any text.
//   nnc::Selector rest = nnc::Selector::Weights() && !encoder;
//   nnc::Selector vectors = [](std::string_view name, const nnc::Tensor& p) { return p.rank() < 2; };
//
// A tied parameter is picked once, by any of its names.

#ifndef MODELS_LAYERS_SELECTOR_H_
#define MODELS_LAYERS_SELECTOR_H_

#include <concepts>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "models/layers/module.h"

namespace nnc {

class Selector {
 public:
  using Predicate = std::function<bool(std::string_view name, const Tensor& parameter)>;

  // A parameter, which need not exist yet, at each of its paths.
  struct Match {
    const std::string& name() const { return slots.front().path; }
    const ModuleTensor& parameter() const { return *slots.front().tensor; }

    std::vector<Module::Slot> slots;
  };

  // Every parameter.
  Selector();
  // The path of a parameter, or of a layer. One that fits no parameter of the model is an error.
  Selector(const std::string& pattern);
  Selector(const char* pattern) : Selector(std::string(pattern)) {}
  // It is asked about the parameters that exist, under their first names.
  template <typename Function>
    requires std::predicate<Function&, std::string_view, const Tensor&>
  Selector(Function predicate) : Selector(Where(std::move(predicate))) {}

  // Those that their layers call "weight", and "bias".
  static Selector Weights();
  static Selector Biases();
  // By position in Module::Parameters(), once they all exist.
  static Selector Index(int64_t index);

  static Selector AllOf(std::vector<Selector> selectors);
  static Selector AnyOf(std::vector<Selector> selectors);
  friend Selector operator&&(const Selector& a, const Selector& b) { return AllOf({a, b}); }
  friend Selector operator||(const Selector& a, const Selector& b) { return AnyOf({a, b}); }
  friend Selector operator!(const Selector& a);

  // In the model's order. A predicate cannot judge a parameter that does not exist yet, so it leaves that one out, and
  // `undecided` then gets its name.
  std::vector<Match> In(const Module& model, std::string* undecided = nullptr) const;

 private:
  // In this order, "and" is the least of two, and "not" changes the sign.
  enum class Verdict : int8_t { kNo = -1, kUndecided, kYes };
  using Judge = std::function<std::vector<Verdict>(const std::vector<Match>& all)>;

  explicit Selector(Judge judge) : judge_(std::move(judge)) {}

  static Verdict VerdictOf(bool picked) { return picked ? Verdict::kYes : Verdict::kNo; }
  static Selector Where(Predicate predicate);
  static Selector OfKind(std::string kind);
  static Selector Each(std::function<Verdict(const Match&)> judge);

  Judge judge_;
};

}  // namespace nnc

#endif  // MODELS_LAYERS_SELECTOR_H_
