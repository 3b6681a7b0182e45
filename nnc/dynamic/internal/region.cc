#include "nnc/dynamic/internal/region.h"

#include <algorithm>
#include <utility>

#include "nnc/command/lowering.h"
#include "nnc/dynamic/apply.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/compile.h"
#include "nnc/dynamic/internal/trace.h"

namespace nnc {
namespace internal {
namespace {

// A copy of x that waits for a gradient. Without it, the compiler would see that the recomputation repeats the forward
// pass and keep that one's results, or would run it early. No pass looks through a LoadAt, or knows that the test
// fails.
constexpr command::OpDef kAfter = {
    .name = "recompute",
    .infer =
        [](command::Inference& in) {
          in.AddResult(in.operand(0).dtype, Layout::Dense(in.operand(0).shape(), in.operand(0).layout.order()));
        },
    .lower =
        [](command::Lowering& l) {
          const command::Expr first = LoadAt(l.InputArray(1).View({.offset = l.InputArray(1).layout.offset}), 0);
          l.SetResult(0, Where((first < 0) & (first > 0), Cast(command::Expr(0), l.Input(0).dtype()), l.Input(0)));
        },
};

}  // namespace

void Region::Add(const command::OpDef& op, Views operands, const command::Attributes& attributes,
                 std::span<const Tensor> results, TapeNode* node) {
  const auto index = static_cast<int>(steps_.size());
  Step& step =
      steps_.emplace_back(&op, CurrentProvenance(), results.front().device(), static_cast<int>(values_.size()));
  step.attributes = attributes;
  for (const View* view : operands) {
    Source& source = step.sources.emplace_back(Ref<Value>(), -1, view->number, view->number_varies, view->type);
    if (!view->variable) continue;
    const auto own = index_of_.find(&view->value());
    if (own != index_of_.end()) {
      source.own = own->second;
    } else {
      source.outside = Ref(&view->value());
    }
  }
  // Being held, they cannot be overwritten, nor their addresses reused.
  for (const Tensor& result : results) {
    Value* const value = &View::Of(result).value();
    index_of_.emplace(value, values_.size());
    values_.emplace_back(value);
    producers_.push_back(index);
  }
  if (node == nullptr) return;
  node->region = Ref(this);
  node->step = index;
  for (Edge& edge : node->inputs) edge.saved = {};
  for (TapeResult& result : node->results) result.saved = {};
}

void Region::Close() {
  values_.clear();
  index_of_.clear();
}

void Recomputation::Enter(const TapeNode& node, std::span<const Tensor> upstreams) {
  const auto usable = std::ranges::find_if(upstreams, [](const Tensor& g) { return g.defined() && g.count() > 0; });
  gradient_ = usable != upstreams.end() ? &*usable : nullptr;
  // Writes are no part of a region, but stand between its nodes.
  if (node.region.get() == region_.get() || (!node.region && node.op->updates_first_operand)) return;
  region_ = node.region;
  values_.clear();
  if (!region_) return;
  values_ = region_->values_;
  values_.resize(region_->producers_.size());
}

const Region::Step& Recomputation::StepOf(const TapeNode& node) const { return region_->steps_[node.step]; }

Ref<Value> Recomputation::Input(const TapeNode& node, int index) {
  const Region::Source& source = StepOf(node).sources[index];
  return source.own >= 0 ? Own(source.own) : source.outside;
}

Ref<Value> Recomputation::Own(int value) {
  for (PooledVector<int> wanted = {value}; !wanted.empty();) {
    const Region::Step& step = region_->steps_[region_->producers_[wanted.back()]];
    const auto is_missing = [&](const Region::Source& source) { return source.own >= 0 && !values_[source.own]; };
    if (values_[wanted.back()]) {
      wanted.pop_back();
    } else if (const auto missing = std::ranges::find_if(step.sources, is_missing); missing != step.sources.end()) {
      wanted.push_back(missing->own);
    } else {
      Run(step);
    }
  }
  return values_[value];
}

void Recomputation::Run(const Region::Step& step) {
  const NoGrad no_grad;
  const OnDevice on_device(step.device);
  const ProvenanceGuard forward({step.provenance.where, step.provenance.scope, /*backward=*/true});
  bool must_wait = IsTracing() && gradient_ != nullptr &&
                   std::ranges::none_of(step.sources, [](const Region::Source& source) { return source.own >= 0; });
  OperandList operands;
  for (const Region::Source& source : step.sources) {
    if (source.type.is_number) {
      operands.push_back(View::Wrap(source.number, source.number_varies));
      continue;
    }
    const Layout& layout = source.type.layout;
    Tensor operand =
        View::Wrap(NewVariable(source.own >= 0 ? values_[source.own] : source.outside), source.type.dtype, layout);
    if (layout.is_dense() && std::exchange(must_wait, false)) operand = Apply(kAfter, {operand, *gradient_});
    operands.push_back(std::move(operand));
  }
  int value = step.first_result;
  for (const Tensor& result : ApplyAll(*step.op, operands, step.attributes)) {
    values_[value++] = Ref(&View::Of(result).value());
  }
}

}  // namespace internal

Recompute::Recompute() {
  if (!GradEnabled() || internal::current_region != nullptr) return;
  region_ = internal::current_region = internal::Ref<internal::Region>::Make().release();
  region_->trace = internal::current_trace;
}

Recompute::~Recompute() {
  if (region_ == nullptr) return;
  internal::current_region = nullptr;
  region_->Close();
  region_->Release();
}

}  // namespace nnc
