#include "models/deploy/exportable_ops.h"

#include <algorithm>
#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace nnc {
namespace {

using command::Attributes;
using command::OpDef;

constexpr int kList = -1;

bool Within(int64_t value, int64_t low, int64_t high) { return value >= low && value <= high; }
bool IsDType(int64_t value) { return Within(value, 0, std::ssize(kAllDTypes) - 1); }
bool HasAxis(const Tensor& x, int64_t axis) { return Within(axis, 0, x.rank() - 1); }

bool IsAxis(const OperandList& x, const Attributes& a) { return HasAxis(x[0], a[0]) || a[0] == 0; }

bool AreAxes(const OperandList& x, const Attributes& axes) {
  return std::ranges::all_of(axes, [&](int64_t axis) { return HasAxis(x[0], axis); }) &&
         std::ranges::adjacent_find(axes, std::greater_equal()) == axes.end();
}

bool IsCopy(const OperandList& x, const Attributes& a) {
  return !a.empty() && IsDType(a[0]) && std::ranges::is_permutation(std::span(a).subspan(1), x[0].layout().order());
}

bool StartsWithDType(const OperandList& /*x*/, const Attributes& a) { return !a.empty() && IsDType(a[0]); }

bool IsProduct(const OperandList& x, const Attributes& /*a*/) {
  return x[0].rank() >= 2 && x[0].rank() == x[1].rank() &&
         std::equal(x[0].shape().begin(), x[0].shape().end() - 2, x[1].shape().begin());
}

// Along each axis: the input, the output, the window, the stride and the padding.
bool IsPool(const OperandList& x, const Attributes& a) {
  constexpr int64_t kMaxWindow = 46340;
  const auto slides = [&](int axis, int64_t input, int64_t output, int64_t window, int64_t stride, int64_t padding) {
    return input == x[0].shape()[axis] && input > 0 && Within(window, 1, kMaxWindow) &&
           Within(padding, 0, window / 2) && Within(stride, 1, input + 2 * window) &&
           Within(output, 1, (input + padding - 1) / stride + 1);
  };
  return x[0].rank() == 4 && slides(2, a[0], a[1], a[2], a[3], a[4]) && slides(3, a[5], a[6], a[7], a[8], a[9]);
}

bool AreWeightAndBias(const OperandList& x, const Dims& shape) {
  const auto fits = [&](const Tensor& t) { return t.is_number() || (IsFloat(t.dtype()) && t.shape() == shape); };
  return fits(x[1]) && fits(x[2]);
}

bool IsLayerNorm(const OperandList& x, const Attributes& axes) {
  return !axes.empty() && AreAxes(x, axes) && axes[0] == x[0].rank() - axes.size() &&
         AreWeightAndBias(x, Dims(std::span(x[0].shape()).last(axes.size())));
}

bool IsBatchNorm(const OperandList& x, const Attributes& axes) {
  return x[0].rank() >= 2 && AreAxes(x, axes) && axes.size() == x[0].rank() - 1 && std::ranges::count(axes, 1) == 0 &&
         AreWeightAndBias(x, {x[0].shape()[1]});
}

bool AreFloatsWithinFirst(const OperandList& x, const Attributes& /*a*/) {
  return IsFloat(x[0].dtype()) && std::ranges::all_of(x, [&](const Tensor& operand) {
           return BroadcastShapes(x[0].shape(), operand.shape()) == x[0].shape();
         });
}

bool IsPad(const OperandList& x, const Attributes& a) {
  return a.size() % 2 == 0 && a.size() <= 2 * x[0].rank() && x[1].rank() == 0 &&
         std::ranges::all_of(a, [](int64_t amount) { return Within(amount, -kMaxElements, kMaxElements); });
}

bool IsLoss(const OperandList& /*x*/, const Attributes& a) { return Within(a[0], 0, 2); }

struct Rule {
  std::string_view names;
  // A letter for each: a tensor, a number, or (x) either. Those in capitals may be left out.
  std::string operands;
  int attributes = 0;
  bool (*fits)(const OperandList&, const Attributes&) = nullptr;
};

std::vector<Rule> BuiltInRules() {
  return {
      {"abs cos exp expm1 gelu gelu_tanh isfinite log log1p neg relu rsqrt sigmoid sin softplus sqrt square tanh", "x"},
      {"add binary_cross_entropy clamp_max clamp_min div eq ge gt le lt maximum minimum mul ne pow sub", "xx"},
      {"clamp where", "xxx"},
      {"weighted_sum", "xxnn"},
      {"nan_to_num", "tnnn", 0, AreFloatsWithinFirst},
      {"all amax amin any argmax argmin logsumexp mean prod sum vector_norm", "t", kList, AreAxes},
      {"std var", "tn", kList, AreAxes},
      {"log_softmax softmax", "t", 1, IsAxis},
      {"embedding gather index_select", "tt", 1, IsAxis},
      {"one_hot", "t", 1},
      {"topk", "t", 3, [](const OperandList& x, const Attributes& a) { return HasAxis(x[0], a[1]); }},
      {"triangle", "tn", 1},
      {"copy", "t", kList, IsCopy},
      {"write", "tx"},
      {"full", "n", kList, StartsWithDType},
      {"arange", "nn", 2, StartsWithDType},
      {"cat", "t" + std::string(command::kMaxOperands - 1, 'T'), 1,
       [](const OperandList& x, const Attributes& a) { return HasAxis(x[0], a[0]); }},
      {"pad", "tx", kList, IsPad},
      {"matmul", "ttT", 2, IsProduct},
      {"conv2d", "ttT", 7},
      {"avg_pool2d max_pool2d", "t", 12, IsPool},
      {"layer_norm", "txxn", kList, IsLayerNorm},
      {"batch_norm", "txxn", kList, IsBatchNorm},
      {"batch_norm_inference", "tttx", 0, AreFloatsWithinFirst},
      {"cross_entropy", "ttnn", 2, IsLoss},
      {"nll_loss", "ttn", 1, IsLoss},
  };
}

// Entries are never changed or removed.
class Registry {
 public:
  struct Entry {
    const OpDef* op;
    Rule rule;
  };

  static Registry& Get() {
    static absl::NoDestructor<Registry> registry;
    return *registry;
  }

  const Entry* Find(std::string_view name) {
    const std::scoped_lock lock(mutex_);
    // Not in the constructor, which a user's static initialiser may reach before the ops have registered themselves.
    if (!entries_.contains(name)) AddBuiltIn(name);
    const auto found = entries_.find(name);
    return found == entries_.end() ? nullptr : &found->second;
  }

  void Add(const OpDef& op, const Rule& rule) {
    const std::scoped_lock lock(mutex_);
    AddBuiltIn(op.name);
    if (entries_.try_emplace(op.name, &op, rule).first->second.op != &op) {
      Fail(absl::StrCat("another exportable op is named ", op.name));
    }
  }

 private:
  void AddBuiltIn(std::string_view name) {
    const auto ops = command::RegisteredOps();
    const auto op = std::ranges::find(ops, name, &OpDef::name);
    if (op == ops.end()) return;
    for (const Rule& rule : BuiltInRules()) {
      const std::vector<std::string_view> names = absl::StrSplit(rule.names, ' ');
      if (std::ranges::count(names, name) > 0) entries_.try_emplace((*op)->name, *op, rule);
    }
  }

  std::mutex mutex_;
  std::map<std::string_view, Entry> entries_;
};

bool Matches(std::string_view letters, const OperandList& operands) {
  if (operands.size() > std::ssize(letters)) return false;
  for (int i = 0; i < operands.size(); ++i) {
    if (letters[i] != 'x' && operands[i].is_number() != (letters[i] == 'n')) return false;
  }
  return operands.size() == std::ssize(letters) || letters[operands.size()] == 'T';
}

}  // namespace

void RegisterExportableOp(const OpDef& op, int operand_count, int attribute_count) {
  if (!Within(operand_count, 0, command::kMaxOperands) || !Within(attribute_count, 0, deploy::kMaxAttributes)) {
    Fail(absl::StrCat(op.name, ": no op has ", operand_count, " operands and ", attribute_count, " attributes"));
  }
  Registry::Get().Add(op, {op.name, std::string(operand_count, 'x'), attribute_count});
}

const OpDef* deploy::FindExportableOp(std::string_view name) {
  const Registry::Entry* entry = Registry::Get().Find(name);
  return entry == nullptr ? nullptr : entry->op;
}

void deploy::CheckApplication(const OpDef& op, const OperandList& operands, const Attributes& attributes) {
  const Rule& rule = Registry::Get().Find(op.name)->rule;
  if (Matches(rule.operands, operands) && (rule.attributes == kList || rule.attributes == attributes.size()) &&
      (rule.fits == nullptr || rule.fits(operands, attributes))) {
    return;
  }
  const auto append = [](std::string* text, const Tensor& x) {
    *text += x.is_number() ? ToString(x.number()) : ToString(x.dtype(), x.shape());
  };
  Fail(absl::StrCat(op.name, " cannot take the operands (", absl::StrJoin(operands, ", ", append),
                    ") with the attributes [", absl::StrJoin(attributes, ", "), "]"));
}

}  // namespace nnc
