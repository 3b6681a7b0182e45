#include "viz/analysis/timing.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"

namespace nnc::analysis {
namespace {

using Span = record::Timeline::Span;
using Lane = Span::Lane;

// How far back to look for timelines of one program.
constexpr int kLookBack = 64;
// Shorter gaps are the cost of reading the clock. They count as idle, but are not listed.
constexpr double kShortestGap = 1e-6;

struct Work {
  // Only for sharing time out. In cache, a contraction does about four operations in the time that a byte takes.
  double cost(bool is_contraction) const { return 1 + bytes + (is_contraction ? flops / 4 : flops); }

  double flops = 0;
  double bytes = 0;
};

bool IsContraction(const record::Graph& graph, const record::Op& op) {
  const std::string& name = graph.NameOf(op);
  return (name == "matmul" || name.starts_with("conv2d")) && op.operands.size() >= 2 && op.result_count == 1;
}

// Of an op by itself. Any but a contraction counts one operation for each element.
Work WorkOf(const record::Graph& graph, const record::Op& op) {
  Work work;
  const auto add = [&](const record::Value& value, int64_t count) {
    work.flops = std::max<double>(work.flops, count);
    if (!value.is_number()) work.bytes += std::min(count, value.layout.count()) * SizeOf(value.dtype);
  };
  for (const record::Operand& operand : op.operands) add(graph.values[operand.value], operand.view.count());
  for (int id = op.first_result; id < op.first_result + op.result_count; ++id) {
    add(graph.values[id], graph.values[id].layout.count());
  }
  if (!IsContraction(graph, op)) return work;

  const std::string& name = graph.NameOf(op);
  const Layout& a = op.operands[0].view;
  const Layout& result = graph.values[op.first_result].layout;
  if (name == "matmul") {
    // Each element of the left factor meets each column.
    if (result.rank() > 0) work.flops = 2.0 * a.count() * result.shape.back();
    return work;
  }
  const Layout& weight = name == "conv2d_weight_gradient" ? result : op.operands[1].view;
  const Layout& output = name == "conv2d" ? result : a;
  if (weight.rank() > 0 && weight.count() > 0) work.flops = 2.0 * output.count() * weight.count() / weight.shape[0];
  return work;
}

bool IsWork(const Span& span) { return span.kernel != kNone || span.op_count > 0; }

// On a GPU the host's spans of the same work are only its launches.
std::vector<const Span*> WorkIn(const record::Timeline& timeline) {
  const bool has_stream =
      std::ranges::any_of(timeline.spans, [](const Span& span) { return IsWork(span) && span.lane == Lane::kStream; });
  std::vector<const Span*> spans;
  for (const Span& span : timeline.spans) {
    if (IsWork(span) && (span.lane == Lane::kStream || !has_stream)) spans.push_back(&span);
  }
  return spans;
}

class Profiler {
 public:
  explicit Profiler(TimeProfile& profile)
      : profile_(profile), index_(*profile.index), graph_(index_.graph()), ops_(graph_.ops.size()) {}

  void Draw(const record::Timeline& timeline) {
    for (const Span& span : timeline.spans) {
      const Item item =
          span.kernel != kNone ? Item::Kernel(span.kernel) : Item::Op(IsWork(span) ? span.first_op : kNone);
      const std::string label = span.op_count > 1 ? absl::StrCat(span.op_count, " ops") : index_.Label(item);
      profile_.bars.push_back({span.lane, item, item ? label : span.label, span.start, span.seconds});
      profile_.seconds = std::max(profile_.seconds, span.start + span.seconds);
    }
    std::vector<const Span*> work = WorkIn(timeline);
    std::ranges::sort(work, {}, &Span::start);
    double busy_until = 0;
    const auto idle_until = [&](double end) {
      profile_.idle_seconds += std::max(end - busy_until, 0.0);
      if (end - busy_until >= kShortestGap) profile_.gaps.push_back({busy_until, end - busy_until});
    };
    for (const Span* span : work) {
      idle_until(span->start);
      busy_until = std::max(busy_until, span->start + span->seconds);
    }
    idle_until(profile_.seconds);
  }

  void Measure(const record::Timeline& timeline) {
    std::map<Piece, double> sums;
    for (const Span* span : WorkIn(timeline)) sums[{span->kernel, span->first_op, span->op_count}] += span->seconds;
    for (const auto& [piece, seconds] : sums) measured_[piece].push_back(seconds);
  }

  void AddUp() {
    for (auto& [piece, times] : measured_) {
      std::ranges::sort(times);
      const double median = (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
      if (const auto [kernel, first_op, op_count] = piece; kernel != kNone) {
        AddKernel(kernel, median);
      } else {
        AddEagerOps(first_op, op_count, median);
      }
    }
    for (const TimeTotal& op : ops_) profile_.op_seconds.push_back(op.seconds);
    profile_.group_seconds = index_.SumByGroup(profile_.op_seconds);

    profile_.by_scope = Gather([&](int op) { return index_.GroupOf(Item::Op(op)); });
    for (TimeTotal& total : profile_.by_scope) {
      total.item = Item::Group(index_.GroupOf(total.item));
      total.label = total.item.id == 0 ? "(top level)" : index_.path(total.item);
      total.where.clear();
    }
    profile_.by_line = Gather([&](int op) { return std::pair(graph_.ops[op].file, graph_.ops[op].line); });
    for (TimeTotal& total : profile_.by_line) {
      total.label = index_.SourceLine(total.item.id);
      if (total.label.empty()) total.label = "(no line)";
    }
    if (copies_.seconds > 0) {
      profile_.by_scope.push_back(copies_);
      profile_.by_line.push_back(copies_);
    }
    for (std::vector<TimeTotal>* totals : {&profile_.by_kernel, &profile_.by_scope, &profile_.by_line}) Rank(*totals);
  }

 private:
  // A kernel, or else the first of some ops and their number.
  using Piece = std::tuple<int, int, int>;

  double CostOf(int op) const { return WorkOf(graph_, graph_.ops[op]).cost(IsContraction(graph_, graph_.ops[op])); }

  void Share(const std::vector<int>& ops, double seconds, const Work& work, bool estimated) {
    double whole = 0;
    for (const int op : ops) whole += CostOf(op);
    const auto add = [&](TimeTotal& total, double share) {
      total.seconds += seconds * share;
      total.flops += work.flops * share;
      total.bytes += work.bytes * share;
      total.estimated |= estimated;
    };
    for (const int op : ops) add(ops_[op], CostOf(op) / whole);
    if (ops.empty()) add(copies_, 1);
  }

  bool SpansPlaces(const std::vector<int>& ops) const {
    const auto place = [&](int id) {
      return std::tuple(graph_.ops[id].scope, graph_.ops[id].file, graph_.ops[id].line);
    };
    return std::ranges::any_of(ops, [&](int op) { return place(op) != place(ops.front()); });
  }

  void AddKernel(int id, double seconds) {
    const record::Kernel& kernel = index_.plan()->kernels[id];
    const auto work_of = [](const record::Kernel& of) { return Work{1.0 * of.flops, 1.0 * of.bytes}; };
    const auto cost_of = [&](const record::Kernel& of) {
      return work_of(of).cost(of.kind == record::Kernel::Kind::kLibraryCall);
    };
    const bool estimated = SpansPlaces(kernel.ops);
    if (kernel.body.empty()) Share(kernel.ops, seconds, work_of(kernel), estimated);
    Work body;
    double whole = 0;
    for (const record::Kernel& inner : kernel.body) {
      body = {body.flops + inner.flops, body.bytes + inner.bytes};
      whole += cost_of(inner);
    }
    for (const record::Kernel& inner : kernel.body) {
      // What stays in a tile's scratch is not among the loop's bytes.
      const Work work = {inner.flops * (kernel.flops / std::max(body.flops, 1.0)),
                         inner.bytes * (kernel.bytes / std::max(body.bytes, 1.0))};
      Share(inner.ops, seconds * cost_of(inner) / whole, work, estimated);
    }

    const auto costliest = std::ranges::max_element(kernel.ops, {}, [&](int op) { return CostOf(op); });
    profile_.by_kernel.push_back({.item = Item::Kernel(id),
                                  .label = kernel.title,
                                  .where = kernel.ops.empty() ? "" : index_.path(Item::Op(*costliest)),
                                  .seconds = seconds,
                                  .flops = 1.0 * kernel.flops,
                                  .bytes = 1.0 * kernel.bytes,
                                  .ops = static_cast<int>(kernel.ops.size())});
  }

  // Several are one call of a compiled function.
  void AddEagerOps(int first, int count, double seconds) {
    double whole = 0;
    for (int op = first; op < first + count; ++op) whole += CostOf(op);
    for (int op = first; op < first + count; ++op) {
      const Work work = WorkOf(graph_, graph_.ops[op]);
      const double share = seconds * CostOf(op) / whole;
      Share({op}, share, work, count > 1);
      profile_.by_kernel.push_back({.item = Item::Op(op),
                                    .label = index_.Label(Item::Op(op)),
                                    .where = index_.path(Item::Op(op)),
                                    .seconds = share,
                                    .flops = work.flops,
                                    .bytes = work.bytes,
                                    .ops = 1,
                                    .estimated = count > 1});
    }
  }

  // Each total's item is its costliest op.
  template <typename KeyOf>
  std::vector<TimeTotal> Gather(KeyOf key_of) const {
    std::map<decltype(key_of(0)), TimeTotal> by_key;
    for (int op = 0; op < std::ssize(ops_); ++op) {
      if (ops_[op].seconds == 0) continue;
      TimeTotal& total = by_key[key_of(op)];
      if (!total.item || ops_[op].seconds > ops_[total.item.id].seconds) total.item = Item::Op(op);
      total.seconds += ops_[op].seconds;
      total.flops += ops_[op].flops;
      total.bytes += ops_[op].bytes;
      total.estimated |= ops_[op].estimated;
      ++total.ops;
    }
    std::vector<TimeTotal> totals;
    for (auto& [key, total] : by_key) {
      total.where = index_.path(total.item);
      totals.push_back(std::move(total));
    }
    return totals;
  }

  static void Rank(std::vector<TimeTotal>& totals) {
    std::ranges::sort(totals, {}, [](const TimeTotal& total) { return std::pair(-total.seconds, total.item.id); });
    double whole = 0;
    for (const TimeTotal& total : totals) whole += total.seconds;
    for (TimeTotal& total : totals) total.share = whole > 0 ? total.seconds / whole : 0;
  }

  TimeProfile& profile_;
  const Index& index_;
  const record::Graph& graph_;
  std::map<Piece, std::vector<double>> measured_;
  std::vector<TimeTotal> ops_;
  TimeTotal copies_ = {.label = "(the compiler's copies)"};
};

}  // namespace

std::optional<TimeProfile> ProfileTime(const Run& run, int64_t step, int steps) {
  std::shared_ptr<const record::Timeline> timeline = run.TimelineAt(step);
  if (timeline == nullptr) return std::nullopt;
  const int program = timeline->program;
  TimeProfile profile = {.index = run.IndexOf(program), .step = timeline->step};
  if (profile.index == nullptr) return std::nullopt;
  const std::optional<record::Progress> progress = run.ProgressAt(profile.step);
  if (progress && progress->step == profile.step && progress->program == program) profile.seconds = progress->seconds;

  Profiler profiler(profile);
  profiler.Draw(*timeline);
  for (int others = 0; timeline != nullptr && others < kLookBack; timeline = run.TimelineAt(timeline->step - 1)) {
    if (timeline->program != program) {
      ++others;
      continue;
    }
    profiler.Measure(*timeline);
    profile.first_step = timeline->step;
    if (++profile.steps >= steps) break;
  }
  profiler.AddUp();
  return profile;
}

std::optional<TimeProfile> ProfileProgram(const Run& run, int program, int steps) {
  std::shared_ptr<const record::Timeline> timeline = run.TimelineAt(kLatest);
  for (int others = 0; timeline != nullptr && others < kLookBack; ++others) {
    if (timeline->program == program) return ProfileTime(run, timeline->step, steps);
    timeline = run.TimelineAt(timeline->step - 1);
  }
  return std::nullopt;
}

}  // namespace nnc::analysis
