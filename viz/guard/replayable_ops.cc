#include "viz/guard/replayable_ops.h"

#include <algorithm>
#include <array>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "models/deploy/exportable_ops.h"
#include "nnc/symbolic/graph.h"

namespace nnc::guard {
namespace {

using command::Attributes;
using command::OpDef;
using Types = InlineVector<command::TensorType, command::kMaxResults>;

constexpr int kConvGeometry = 7;

const OpDef* FindRegistered(std::string_view name) {
  const auto ops = command::RegisteredOps();
  const auto found = std::ranges::find(ops, name, &OpDef::name);
  return found == ops.end() ? nullptr : *found;
}

Types Infer(const OpDef& op, const OperandList& operands, const Attributes& attributes) {
  symbolic::Graph graph;
  std::vector<symbolic::Operand> symbols;
  for (const Tensor& x : operands) symbols.push_back({graph.AddValue({}), {x.dtype(), x.is_number(), x.layout()}});
  graph.AddNode(op, symbols, attributes);
  Types results;
  for (const symbolic::Value& result : std::span(graph.values).subspan(symbols.size())) {
    results.push_back({.dtype = result.dtype, .layout = result.layout});
  }
  return results;
}

// A gradient op can be trusted with what its forward op takes and gives.
bool Gives(std::string_view forward, const OperandList& operands, const Attributes& attributes,
           std::initializer_list<Tensor> results) {
  const OpDef& op = *deploy::FindExportableOp(forward);
  deploy::CheckApplication(op, operands, attributes);
  const Types types = Infer(op, operands, attributes);
  return std::ssize(results) <= types.size() && std::equal(results.begin(), results.end(), types.begin(),
                                                           [](const Tensor& x, const command::TensorType& type) {
                                                             return !x.is_number() && x.dtype() == type.dtype &&
                                                                    x.shape() == type.shape();
                                                           });
}

Attributes FirstOf(const Attributes& a, int count) { return Attributes(std::span(a).first(count)); }

// A stand-in whose shape is in the attributes, from `first` on.
Tensor Like(const Tensor& x, const Attributes& a, int first) {
  if (a.size() < first || a.size() > first + kMaxRank) Fail("its attributes hold no shape");
  return Unbound(Dims(std::span(a).subspan(first)), {x.dtype(), Device::Cpu()});
}

Tensor PooledImages(const Tensor& upstream, const Attributes& a) {
  if (upstream.rank() != 4 || a.size() != 12) Fail("it pools no images");
  return Like(upstream, {upstream.size(0), upstream.size(1), a[0], a[5]}, 0);
}

bool IsNormGradient(std::string_view forward, const OperandList& x, const Attributes& a) {
  return Gives(forward, {x[0], x[1], x[1], Varying(1.0)}, a, {x[2], x[3], x[4]});
}

bool IsRandomState(const Tensor& x) { return x.dtype() == kInt64 && x.shape() == Dims{2}; }

bool IsDistribution(const OperandList& x, const Attributes& a) {
  return IsRandomState(x[0]) && x[1].is_number() && x[2].is_number() && !a.empty() && a.size() <= 1 + kMaxRank &&
         a[0] >= 0 && a[0] < std::ssize(kAllDTypes);
}

struct Rule {
  std::string_view names;
  int operands;
  bool (*fits)(const OperandList& x, const Attributes& a);
};

constexpr auto kRules = std::to_array<Rule>({
    {"abs_backward gelu_backward gelu_tanh_backward relu_backward sigmoid_backward softplus_backward tanh_backward", 2,
     [](const auto& /*x*/, const auto& /*a*/) { return true; }},
    {"dropout", 3, [](const auto& x, const auto& /*a*/) { return x[1].dtype() == kBool && x[2].is_number(); }},
    {"dropout_mask", 3, [](const auto& x, const auto& /*a*/) { return IsRandomState(x[0]) && x[2].is_number(); }},
    {"normal uniform", 3, [](const auto& x, const auto& a) { return IsDistribution(x, a) && IsFloat(DType(a[0])); }},
    {"add_into", 2, [](const auto& x, const auto& /*a*/) { return !x[0].is_number() && x[0].shape() == x[1].shape(); }},
    {"log_softmax_backward softmax_backward", 2,
     [](const auto& x, const auto& a) { return Gives("softmax", {x[0]}, a, {x[1]}); }},
    {"gather_backward", 2,
     [](const auto& x, const auto& a) { return Gives("gather", {Like(x[0], a, 1), x[1]}, {a[0]}, {x[0]}); }},
    {"conv2d_input_gradient", 2,
     [](const auto& x, const auto& a) {
       const Tensor input = Like(x[0], a, kConvGeometry);
       return Gives("conv2d", {input, x[1]}, FirstOf(a, kConvGeometry), {x[0]});
     }},
    {"conv2d_weight_gradient", 2,
     [](const auto& x, const auto& a) {
       const Tensor weight = Like(x[0], a, kConvGeometry);
       return Gives("conv2d", {x[1], weight}, FirstOf(a, kConvGeometry), {x[0]});
     }},
    {"avg_pool2d_backward", 1,
     [](const auto& x, const auto& a) { return Gives("avg_pool2d", {PooledImages(x[0], a)}, a, {x[0]}); }},
    {"max_pool2d_backward", 2,
     [](const auto& x, const auto& a) { return Gives("max_pool2d", {PooledImages(x[0], a)}, a, {x[0], x[1]}); }},
    {"batch_norm", 7,
     [](const auto& x, const auto& a) {
       return Gives("batch_norm", {x[0], x[1], x[2], x[3]}, a, {}) && x[4].is_number() &&
              x[5].shape() == Dims{x[0].size(1)} && x[6].shape() == x[5].shape();
     }},
    {"batch_norm_backward", 5, [](const auto& x, const auto& a) { return IsNormGradient("batch_norm", x, a); }},
    {"layer_norm_backward", 5, [](const auto& x, const auto& a) { return IsNormGradient("layer_norm", x, a); }},
    {"cross_entropy_backward", 7,
     [](const auto& x, const auto& a) {
       return Gives("cross_entropy", {x[0], x[1], x[2], x[3]}, a, {x[4], x[5], x[6]});
     }},
});

bool Covers(const Rule& rule, std::string_view name) {
  const auto names = absl::StrSplit(rule.names, ' ');
  return std::find(names.begin(), names.end(), name) != names.end();
}

}  // namespace

const OpDef* FindReplayableOp(std::string_view name) {
  const OpDef* op = FindRegistered(name);
  const bool has_rule = std::ranges::any_of(kRules, [&](const Rule& rule) { return Covers(rule, name); });
  return op != nullptr && (has_rule || deploy::FindExportableOp(name) == op) ? op : nullptr;
}

Types CheckedResults(const OpDef& op, const OperandList& operands, const Attributes& attributes) {
  const auto* rule = std::ranges::find_if(
      kRules, [&](const Rule& each) { return Covers(each, op.name) && each.operands == operands.size(); });
  if (rule == kRules.end() && deploy::FindExportableOp(op.name) == &op) {
    deploy::CheckApplication(op, operands, attributes);
  } else if (rule == kRules.end() || !rule->fits(operands, attributes)) {
    Fail(absl::StrCat(op.name, " cannot take the operands and attributes that it is recorded with"));
  }
  return Infer(op, operands, attributes);
}

}  // namespace nnc::guard
