#include "nnc/dynamic/compile.h"

#include <algorithm>
#include <cstdio>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/internal/observation.h"
#include "nnc/dynamic/internal/runner.h"
#include "nnc/dynamic/internal/trace.h"

namespace nnc {
namespace {

using Kind = symbolic::Value::Kind;

constinit thread_local int initializing_depth = 0;

struct CachedPlan {
  symbolic::Graph graph;
  internal::Runner runner;
};

// Makes the numbers that differ from the plan's, and those that it already takes as inputs, inputs of `graph`. Returns
// whether the plan has one of them compiled in.
bool PromoteChangedNumbers(const symbolic::Graph& planned, symbolic::Graph& graph) {
  bool is_stale = false;
  for (size_t id = 0; id < graph.values.size(); ++id) {
    const symbolic::Value& old = planned.values[id];
    if (!old.is_number()) continue;
    const bool changed = old.kind == Kind::kConstant && old.number != graph.values[id].number;
    graph.values[id].kind = changed ? Kind::kVaryingNumber : old.kind;
    is_stale |= changed;
  }
  return is_stale;
}

}  // namespace

class PlanCache::Impl {
 public:
  explicit Impl(CompileOptions options) : options_(options) {
    if (options.max_plans < 1) Fail(absl::StrCat("compile: max_plans must be positive, not ", options.max_plans));
  }

  void Call(void (*body)(void*), void* context) {
    if (IsTracing() || trace_.is_open()) return body(context);
    const bool is_observed = internal::IsObserved() && internal::BeginCall(trace_);
    bool succeeded = false;
    trace_.Begin();
    const absl::Cleanup end = [&] {
      if (is_observed) internal::EndCall(succeeded);
      trace_.End();
    };
    body(context);
    trace_.Seal();
    trace_.FindOutputs();
    trace_.TrimInputs();

    symbolic::Graph& graph = trace_.graph();
    internal::Runner& runner = FindPlan(graph).runner;
    numbers_.clear();
    for (const symbolic::Value& value : graph.values) {
      if (value.kind == Kind::kVaryingNumber) numbers_.push_back(value.number.bits());
    }
    const auto run = [&](runtime::Tap* taps) { trace_.Run(runner, numbers_, taps); };
    is_observed ? internal::RunCall(runner, tap, run) : run(tap);
    succeeded = true;
  }

  const CachedPlan& last() const {
    if (plans_.empty()) Fail("this compiled function has not been called yet");
    return *plans_.front();
  }

  int64_t compilations = 0;
  runtime::Tap* tap = nullptr;

 private:
  CachedPlan& FindPlan(symbolic::Graph& graph) {
    auto found = std::ranges::find_if(plans_, [&](const std::unique_ptr<CachedPlan>& plan) {
      return plan->runner.threads() == ThreadCount() && SameStructure(plan->graph, graph);
    });
    if (found == plans_.end() || PromoteChangedNumbers((*found)->graph, graph)) {
      auto plan = std::make_unique<CachedPlan>(graph, internal::Runner(graph, /*specialize=*/true));
      ++compilations;
      if (found == plans_.end()) found = MakeRoom(graph);
      *found = std::move(plan);
    }
    std::rotate(plans_.begin(), found, found + 1);
    return *plans_.front();
  }

  std::vector<std::unique_ptr<CachedPlan>>::iterator MakeRoom(const symbolic::Graph& graph) {
    if (std::ssize(plans_) < options_.max_plans) return plans_.emplace(plans_.end());
    if (++evictions_ == options_.max_plans) ReportThrashing(graph);
    return plans_.end() - 1;
  }

  void ReportThrashing(const symbolic::Graph& graph) const {
    std::string message = absl::StrCat("nnc: a compiled function has needed ", compilations, " plans and keeps only ",
                                       options_.max_plans, ", so it spends its time compiling.");
    if (const std::optional<int> id = FirstDifferentNode(graph, last().graph)) {
      const symbolic::Node& node = graph.nodes[*id];
      absl::StrAppend(&message, " This call first differs from the last at ", ToString(node.provenance.where), ", in ",
                      node.op->name, ".");
    }
    std::fprintf(stderr, "%s Keep shapes and slices the same between calls, or raise max_plans.\n", message.c_str());
  }

  CompileOptions options_;
  internal::Trace trace_{/*runs_once=*/true};
  std::vector<std::unique_ptr<CachedPlan>> plans_;  // The one used last comes first.
  std::vector<int64_t> numbers_;
  int64_t evictions_ = 0;
};

PlanCache::PlanCache(CompileOptions options) : impl_(std::make_unique<Impl>(options)) {}
PlanCache::PlanCache(PlanCache&&) noexcept = default;
PlanCache& PlanCache::operator=(PlanCache&&) noexcept = default;
PlanCache::~PlanCache() = default;

int64_t PlanCache::compilations() const { return impl_->compilations; }
const symbolic::Graph& PlanCache::graph() const { return impl_->last().graph; }
const runtime::Plan& PlanCache::plan() const { return impl_->last().runner.plan(); }
void PlanCache::SetTap(runtime::Tap* tap) { impl_->tap = tap; }
void PlanCache::Call(void (*body)(void*), void* context) { impl_->Call(body, context); }

bool IsTracing() { return internal::current_trace != nullptr; }

Initializing::Initializing() : suspended_(std::exchange(internal::current_trace, nullptr)) { ++initializing_depth; }

Initializing::~Initializing() {
  --initializing_depth;
  internal::current_trace = suspended_;
}

bool Initializing::active() { return initializing_depth > 0; }

}  // namespace nnc
