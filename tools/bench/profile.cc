#include "tools/bench/profile.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "tools/bench/measurement.h"

namespace nnc::bench {
namespace {

using command::LibraryCall;
using runtime::Plan;
using runtime::Step;
using runtime::TileLoop;

struct Cost {
  Cost& operator+=(const Cost& other) {
    seconds += other.seconds;
    bytes += other.bytes;
    flops += other.flops;
    steps += other.steps;
    return *this;
  }

  double seconds = 0;
  int64_t bytes = 0;
  double flops = 0;
  int steps = 0;
};

std::string KindOf(const Step& step) {
  if (Communicates(step)) return "collective";
  if (const auto* call = std::get_if<LibraryCall>(&step.work)) return std::string(Name(call->kind));
  if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) {
    if (step.commits) return "update";
    return InnerCount(*kernel) > 1 ? "reduce" : "map";
  }
  for (const Step& inner : std::get<TileLoop>(step.work).body) {
    if (std::holds_alternative<LibraryCall>(inner.work)) return "tiled " + KindOf(inner);
  }
  return "tiled kernels";
}

// The extents of a kernel, with a star on those that it reduces, or the shape of a library call's result.
std::string ExtentsOf(const Step& step) {
  if (Communicates(step)) return "";
  if (const auto* call = std::get_if<LibraryCall>(&step.work)) return absl::StrJoin(call->out.shape(), "x");
  if (const auto* loop = std::get_if<TileLoop>(&step.work)) return absl::StrCat(loop->tiles, " tiles");
  return absl::StrJoin(std::get<kernel::Kernel>(step.work).axes, "x", [](std::string* out, const kernel::Axis& axis) {
    absl::StrAppend(out, axis.extent, axis.inner ? "*" : "");
  });
}

// That of the step's contraction, or else of its last op.
const Provenance& ProvenanceOf(const Plan& plan, const Step& step) {
  static const Provenance kNowhere;
  if (const auto* loop = std::get_if<TileLoop>(&step.work)) {
    for (const Step& inner : loop->body) {
      if (std::holds_alternative<LibraryCall>(inner.work)) return ProvenanceOf(plan, inner);
    }
  }
  return step.origins.empty() ? kNowhere : plan.origins[step.origins.back()].provenance;
}

// Elements, by buffer and by whether they are written.
using Traffic = std::map<std::pair<int, bool>, int64_t>;

void AddTraffic(const Step& step, int64_t repeats, Traffic& traffic) {
  if (const auto* loop = std::get_if<TileLoop>(&step.work)) {
    for (const Step& inner : loop->body) AddTraffic(inner, repeats * loop->tiles, traffic);
  } else if (const auto* call = std::get_if<LibraryCall>(&step.work)) {
    ForEachInput(*call, [&](const auto& input) { traffic[{input.buffer, false}] += repeats * input.layout.count(); });
    traffic[{call->out.buffer, true}] += repeats * call->out.layout.count();
  } else if (!Communicates(step)) {
    const auto& kernel = std::get<kernel::Kernel>(step.work);
    for (const kernel::Instruction& code : kernel.code) {
      if (!IsAccess(code.op)) continue;
      const int64_t elements = IsPlainAccess(code) ? Footprint(kernel, code.map) : PointCount(kernel);
      traffic[{code.buffer, IsStore(code.op)}] += repeats * elements;
    }
  }
}

std::string Columns(const Cost& cost, double total_seconds) {
  const std::string gflops = cost.flops > 0 ? absl::StrFormat("%.0f", cost.flops / cost.seconds / 1e9) : "";
  return absl::StrFormat("%9.1f %5.1f %6.1f %7s", cost.seconds * 1e6, 100 * cost.seconds / total_seconds,
                         cost.bytes / cost.seconds / 1e9, gflops);
}

}  // namespace

void StepTimer::BeforeStep(const Plan& plan, int /*step*/, const runtime::Bindings& /*bindings*/) {
  if (&plan != plan_ || plan.steps.size() != seconds_.size()) seconds_.assign(plan.steps.size(), {});
  plan_ = &plan;
  start_ = std::chrono::steady_clock::now();
}

void StepTimer::AfterStep(const Plan& /*plan*/, int step, const runtime::Bindings& /*bindings*/) {
  seconds_[step].push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count());
}

std::vector<double> StepTimer::MedianSeconds() const {
  std::vector<double> medians(seconds_.size());
  std::ranges::transform(seconds_, medians.begin(), Median);
  return medians;
}

double ContractionFlops(const Step& step) {
  if (const auto* loop = std::get_if<TileLoop>(&step.work)) {
    double flops = 0;
    for (const Step& inner : loop->body) flops += ContractionFlops(inner);
    return flops * loop->tiles;
  }
  const auto* call = std::get_if<LibraryCall>(&step.work);
  if (call == nullptr) return 0;
  if (call->kind == LibraryCall::Kind::kMatmul) return 2.0 * call->out.layout.count() * call->a.shape().back();
  // All three convolutions pair each element of the forward output with each weight of its channel.
  const Layout& output = call->kind == LibraryCall::Kind::kConv ? call->out.layout : call->a.layout;
  const Layout& weight = call->kind == LibraryCall::Kind::kConvWeightGradient ? call->out.layout : call->b.layout;
  return 2.0 * output.count() * weight.count() / weight.shape[0];
}

int64_t BytesMoved(const Plan& plan, const Step& step) {
  Traffic traffic;
  AddTraffic(step, 1, traffic);
  int64_t bytes = 0;
  for (const auto& [access, elements] : traffic) {
    const runtime::Buffer& buffer = plan.buffers[access.first];
    if (buffer.place != runtime::Buffer::Place::kTile)
      bytes += std::min(buffer.bytes(), elements * SizeOf(buffer.dtype));
  }
  return bytes;
}

std::string ProfileReport(const Plan& plan, const std::vector<double>& step_seconds, bool json) {
  NNC_CHECK(step_seconds.size() == plan.steps.size());
  const double total_seconds = std::reduce(step_seconds.begin(), step_seconds.end());
  const std::string columns = absl::StrFormat("%9s %5s %6s %7s", "us", "%", "GB/s", "GFLOP/s");
  std::string table =
      absl::StrFormat("%4s %s  %-26s %-20s %-28s %s\n", "step", columns, "kind", "extents", "scope", "ops");
  std::string lines;
  std::map<std::string, Cost> by_kind;
  Cost total;
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    const Step& step = plan.steps[i];
    const Cost cost = {step_seconds[i], BytesMoved(plan, step), ContractionFlops(step), 1};
    const Provenance& provenance = ProvenanceOf(plan, step);
    const std::string scope = ScopePath(provenance.scope);
    by_kind[KindOf(step)] += cost;
    total += cost;
    absl::StrAppendFormat(&table, "%4d %s  %-26s %-20s %-28s %s\n", i, Columns(cost, total_seconds), KindOf(step),
                          ExtentsOf(step), (provenance.backward ? "backward " : "") + scope, Describe(plan, step));
    const nlohmann::ordered_json line = {{"step", i},
                                         {"seconds", cost.seconds},
                                         {"bytes", cost.bytes},
                                         {"flops", cost.flops},
                                         {"kind", KindOf(step)},
                                         {"scope", scope},
                                         {"backward", provenance.backward},
                                         {"ops", Describe(plan, step)}};
    absl::StrAppend(&lines, line.dump(), "\n");
  }
  if (json) return lines;

  std::vector<std::pair<std::string, Cost>> kinds(by_kind.begin(), by_kind.end());
  std::ranges::stable_sort(kinds, std::greater(), [](const auto& kind) { return kind.second.seconds; });
  kinds.emplace_back("all", total);
  absl::StrAppend(&table, "\nsteps", columns, "  kind\n");
  for (const auto& [kind, cost] : kinds) {
    absl::StrAppendFormat(&table, "%4d %s  %s\n", cost.steps, Columns(cost, total_seconds), kind);
  }
  return table;
}

}  // namespace nnc::bench
