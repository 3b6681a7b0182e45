#include "viz/cli/report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/cli/printing.h"
#include "viz/analysis/fate.h"
#include "viz/analysis/learning.h"
#include "viz/analysis/memory.h"
#include "viz/analysis/timing.h"
#include "viz/cli/table.h"

namespace nnc::cli {
namespace {

using analysis::Fate;
using analysis::Index;
using analysis::Item;
using record::FormatBytes;
using record::FormatNumber;
using record::FormatSeconds;

template <typename T>
std::span<const T> First(const std::vector<T>& items, int count) {
  return std::span(items).first(std::min<size_t>(items.size(), count));
}

std::string Line(std::string_view text) { return absl::StrCat("  ", record::Printable(text), "\n"); }
std::string Percent(double share) { return absl::StrFormat("%.1f%%", 100 * share); }

// Of a kernel's title, the ops that fit.
std::string Shortened(const std::string& title) {
  constexpr size_t kLongest = 46;
  const size_t cut = title.size() <= kLongest ? std::string::npos : title.rfind(" + ", kLongest - 2);
  return cut == std::string::npos ? title : title.substr(0, cut) + " + …";
}

std::string ExcerptOf(const analysis::Finding& finding, const analysis::SourceRoot& sources, int64_t started) {
  const int id = finding.index == nullptr ? record::kNone : finding.index->OpOf(finding.item);
  if (id == record::kNone || finding.source.empty()) return "";
  const record::Op& op = finding.index->graph().ops[id];
  const analysis::Excerpt excerpt = sources.Read(finding.index->graph().files[op.file], op.line, 1);
  std::string text = excerpt.error.empty() ? "" : absl::StrCat("    (", excerpt.error, ")\n");
  if (excerpt.was_edited_since(started)) text += "    (the file is newer than the run, so its lines may have moved)\n";
  for (int i = 0; i < std::ssize(excerpt.lines); ++i) {
    const int number = excerpt.first_line + i;
    absl::StrAppendFormat(&text, "    %s %4d  %s\n", number == op.line ? ">" : " ", number, excerpt.lines[i]);
  }
  return text;
}

class RunReporter {
 public:
  RunReporter(const analysis::Run& run, int top) : run_(run), top_(top), index_(run.MainIndex()) {}

  Report Write(const analysis::SourceRoot& sources) && {
    const analysis::Learning learning = analysis::AssessLearning(run_);
    const std::vector<analysis::Finding> findings = analysis::FindProblems(run_, analysis::kLatest, learning);
    json_.emplace_back("run", Overview());
    json_.emplace_back("problems", Problems(findings, sources));
    json_.emplace_back("program", index_ == nullptr ? Json() : Program());
    json_.emplace_back("fusions", index_ == nullptr || index_->plan() == nullptr ? Json() : Fusions());
    json_.emplace_back("time", index_ == nullptr ? Json() : Time());
    json_.emplace_back("memory", index_ == nullptr ? Json() : Memory());
    json_.emplace_back("layers", Layers(learning));
    return {std::move(text_), std::move(json_), !findings.empty()};
  }

 private:
  void Heading(std::string_view title) { absl::StrAppend(&text_, "\n", title, "\n"); }

  Json Overview() {
    const record::Status& status = run_.status();
    const char* state =
        std::array{"running", "paused", "finished", "failed", "stopped"}[static_cast<int>(status.state)];
    if (!status.is_final() && !run_.connected()) state = "unfinished";
    const std::optional<record::Progress> last = run_.ProgressAt();
    const std::optional<double> loss = last ? last->loss : std::nullopt;
    absl::StrAppend(&text_, record::Printable(absl::StrCat(run_.info().name, " on ", run_.info().device)));
    if (run_.kind() != analysis::Run::Kind::kModel) absl::StrAppend(&text_, ": ", state);
    if (run_.has_steps()) absl::StrAppend(&text_, ", steps ", run_.first_step(), " to ", run_.last_step());
    if (loss) absl::StrAppend(&text_, ", loss ", FormatNumber(*loss), " at step ", last->step);
    text_ += "\n";
    if (status.dropped + status.thinned > 0) {
      text_ += Line(absl::StrCat(status.dropped, " records were dropped, and ", status.thinned, " left out for size"));
    }
    return Json::Object{{"name", JsonString(run_.info().name)},
                        {"device", JsonString(run_.info().device)},
                        {"state", state},
                        {"first_step", run_.has_steps() ? Json(run_.first_step()) : Json()},
                        {"last_step", run_.has_steps() ? Json(run_.last_step()) : Json()},
                        {"loss", JsonNumber(loss)},
                        {"dropped", status.dropped},
                        {"thinned", status.thinned}};
  }

  Json Problems(const std::vector<analysis::Finding>& findings, const analysis::SourceRoot& sources) {
    Heading(findings.empty() ? "Problems: none" : "Problems");
    Json::Array rows;
    for (const analysis::Finding& finding : findings) {
      Report report = ReportOnFinding(finding, sources, run_.info().started);
      text_ += report.text;
      rows.push_back(std::move(report.json));
    }
    return rows;
  }

  Json Program() {
    std::array<int, 3> phases = {};
    for (int op = 0; op < std::ssize(index_->graph().ops); ++op) ++phases[static_cast<int>(index_->phase(op))];
    const int64_t parameters = index_->groups()[0].parameters;
    const record::Plan* plan = index_->plan();
    Heading("Program");
    text_ += Line(absl::StrCat(parameters, " parameters; ", phases[0], " forward, ", phases[1], " backward and ",
                               phases[2], " optimiser ops, ",
                               plan ? absl::StrCat("in ", plan->kernels.size(), " kernels") : "run eagerly"));
    if (const auto latest = run_.IndexAt(); latest != nullptr && latest->groups()[0].parameters != parameters) {
      text_ += Line("not all steps use the same parameters; this is the commonest graph");
    }
    return Json::Object{{"parameters", parameters},
                        {"forward_ops", phases[0]},
                        {"backward_ops", phases[1]},
                        {"optimizer_ops", phases[2]},
                        {"kernels", plan ? Json(plan->kernels.size()) : Json()}};
  }

  Json Fusions() {
    const std::shared_ptr<const record::Explanation> explanation = run_.ExplanationOf(index_->program().id);
    const std::vector<Fate> fates = analysis::FatesOf(*index_, explanation.get());
    Json::Object counts;
    std::vector<std::string> phrases;
    for (int number = static_cast<int>(Fate::Kind::kAlone); number < Fate::kKinds; ++number) {
      const auto kind = static_cast<Fate::Kind>(number);
      const int64_t count = std::ranges::count(fates, kind, &Fate::kind);
      counts.emplace_back(Name(kind), count);
      if (count > 0) phrases.push_back(absl::StrCat(count, " ", Name(kind)));
    }
    Heading("Fusions");
    text_ += Line("ops: " + absl::StrJoin(phrases, ", "));

    std::map<std::string, std::vector<int>> by_reason;
    for (int op = 0; op < std::ssize(fates); ++op) {
      // The first clause is the reason, and any other is why there is no way around it.
      const std::string& reason = fates[op].refusal;
      if (!reason.empty()) by_reason[reason.substr(0, reason.find(';'))].push_back(op);
    }
    std::vector<std::pair<std::string, std::vector<int>>> ranked(by_reason.begin(), by_reason.end());
    std::ranges::sort(ranked, {}, [](const auto& row) { return std::pair(-std::ssize(row.second), row.second[0]); });
    Table table("rll");
    if (!ranked.empty()) table.Add({"ops", "such as", "not fused with a reader, because"});
    Json::Array refusals;
    for (const auto& [reason, ops] : First(ranked, top_)) {
      const std::string& example = index_->path(Item::Op(ops[0]));
      table.Add({absl::StrCat(ops.size()), example, reason});
      refusals.emplace_back(
          Json::Object{{"reason", JsonString(reason)}, {"ops", ops.size()}, {"example", JsonString(example)}});
    }
    text_ += table.ToString();
    return Json::Object{{"fates", counts}, {"refusals", explanation == nullptr ? Json() : Json(refusals)}};
  }

  Json Totals(const std::string& what, const std::vector<analysis::TimeTotal>& totals, int count) {
    Table table("rrrrll");
    table.Add({"time", "share", "GB/s", "GFLOP/s", what});
    Json::Array rows;
    const auto rate = [](double per_second) { return per_second > 0 ? FormatNumber(per_second / 1e9) : ""; };
    for (const analysis::TimeTotal& total : First(totals, count)) {
      const bool is_kernel = total.item.kind == Item::Kind::kKernel;
      table.Add({(total.estimated ? "~" : "") + FormatSeconds(total.seconds), Percent(total.share),
                 rate(total.bytes_per_second()), rate(total.flops_per_second()),
                 is_kernel ? absl::StrCat(total.item.id, ": ", Shortened(total.label)) : total.label, total.where});
      rows.emplace_back(Json::Object{{"name", JsonString(total.label)},
                                     {"kernel", is_kernel ? Json(total.item.id) : Json()},
                                     {"path", JsonString(total.where)},
                                     {"seconds", total.seconds},
                                     {"share", total.share},
                                     {"bytes_per_second", total.bytes_per_second()},
                                     {"flops_per_second", total.flops_per_second()},
                                     {"estimated", total.estimated}});
    }
    absl::StrAppend(&text_, "\n", table.ToString());
    return rows;
  }

  Json Time() {
    const std::optional<analysis::TimeProfile> time = analysis::ProfileProgram(run_, index_->program().id);
    Heading(time ? "Time" : "Time: no step has been timed");
    if (!time) return {};
    text_ += Line(absl::StrCat("step ", time->step, " took ", FormatSeconds(time->seconds), ", with ",
                               FormatSeconds(time->idle_seconds), " in which nothing was computed"));
    text_ += Line(absl::StrCat("below, medians of ", time->steps, " timed from step ", time->first_step,
                               " on; ~ marks an estimated share of a kernel's time"));
    const int fewer = (top_ + 1) / 2;
    return Json::Object{{"step", time->step},
                        {"seconds", time->seconds},
                        {"idle_seconds", time->idle_seconds},
                        {"steps", time->steps},
                        {"kernels", Totals(index_->plan() ? "kernel" : "op", time->by_kernel, top_)},
                        {"scopes", Totals("scope", time->by_scope, fewer)},
                        {"lines", Totals("line", time->by_line, fewer)}};
  }

  Json Memory() {
    const analysis::MemoryMap memory = analysis::MapMemory(*index_);
    const std::string& peak = index_->path(memory.peak_item);
    Heading("Memory");
    if (memory.planned) {
      text_ += Line(absl::StrCat("the arena takes ", FormatBytes(memory.arena_bytes), "; its lower bound is the ",
                                 FormatBytes(memory.lower_bound), " alive at ", peak.empty() ? "once" : peak));
    } else {
      text_ += Line(absl::StrCat("no plan, so estimated from each result's last use: ", FormatBytes(memory.lower_bound),
                                 " alive at ", peak));
    }
    text_ += Line(absl::StrCat("besides, parameters take ", FormatBytes(memory.parameter_bytes),
                               ", and the batch and other state ", FormatBytes(memory.input_bytes)));
    Table table("rl");
    Json::Array alive;
    for (const int id : First(memory.at_peak, top_)) {
      const analysis::MemoryMap::Block& block = memory.blocks[id];
      table.Add({FormatBytes(block.bytes), block.label});
      alive.emplace_back(Json::Object{{"path", JsonString(block.label)}, {"bytes", block.bytes}});
    }
    text_ += table.ToString();
    return Json::Object{{"planned", memory.planned},
                        {"arena_bytes", memory.planned ? Json(memory.arena_bytes) : Json()},
                        {"live_bytes", memory.lower_bound},
                        {"peak_at", JsonString(peak)},
                        {"parameter_bytes", memory.parameter_bytes},
                        {"input_bytes", memory.input_bytes},
                        {"alive_at_peak", alive}};
  }

  Json Layers(const analysis::Learning& learning) {
    if (learning.layers.empty()) {
      Heading("Layers: no training step has been sampled");
      return Json::Array();
    }
    const auto step = static_cast<int64_t>(learning.steps.back());
    Heading(absl::StrCat("Layers at step ", step));
    Table table("lrrrrl");
    table.Add({"layer", "parameters", "gradient RMS", "update/weight", "dead"});
    const auto last = [](const std::vector<double>& series) {
      return series.empty() || std::isnan(series.back()) ? std::nullopt : std::optional(series.back());
    };
    const auto cell = [&](const std::vector<double>& series, std::string (*format)(double)) {
      return last(series) ? format(series.back()) : "";
    };
    Json::Array rows;
    int healthy = 0;
    for (const analysis::Layer& layer : learning.layers) {
      std::vector<std::string> flags;
      for (const analysis::Flag& flag : layer.flags) flags.emplace_back(Name(flag.kind));
      if (!flags.empty() || ++healthy <= 2 * top_) {
        table.Add({layer.path, layer.parameters > 0 ? absl::StrCat(layer.parameters) : "",
                   cell(layer.gradient_rms, FormatNumber), cell(layer.update_ratio, FormatNumber),
                   cell(layer.dead_share, Percent), absl::StrJoin(flags, ", ")});
      }
      rows.emplace_back(Json::Object{{"path", JsonString(layer.path)},
                                     {"step", step},
                                     {"parameters", layer.parameters},
                                     {"gradient_rms", JsonNumber(last(layer.gradient_rms))},
                                     {"update_ratio", JsonNumber(last(layer.update_ratio))},
                                     {"dead_share", JsonNumber(last(layer.dead_share))},
                                     {"flags", Json::ArrayOf(flags)}});
    }
    text_ += table.ToString();
    if (healthy > 2 * top_) text_ += Line(absl::StrCat("and ", healthy - (2 * top_), " more without flags"));
    return rows;
  }

  const analysis::Run& run_;
  int top_;
  std::shared_ptr<const Index> index_;
  std::string text_;
  Json::Object json_;
};

}  // namespace

Report ReportOnRun(const analysis::Run& run, const analysis::SourceRoot& sources, int top) {
  return RunReporter(run, top).Write(sources);
}

Report ReportOnFinding(const analysis::Finding& finding, const analysis::SourceRoot& sources, int64_t started) {
  std::string text = Line(
      absl::StrCat(finding.is_warning() ? "warning: since step " : "error: step ", finding.step, ": ", finding.title));
  if (!finding.detail.empty()) text += Line("  " + finding.detail);
  if (!finding.is_warning() && !finding.path.empty()) {
    text += Line(absl::StrCat("  ", finding.path, finding.source.empty() ? "" : " at ", finding.source));
    text += ExcerptOf(finding, sources, started);
  }
  Json::Object json = {{"kind", std::array{"failure", "not_finite", "layer"}[static_cast<int>(finding.kind)]},
                       {"step", finding.step},
                       {"title", JsonString(finding.title)},
                       {"detail", JsonString(finding.detail)},
                       {"path", JsonString(finding.path)},
                       {"source", JsonString(finding.source)}};
  if (!finding.failure) return {std::move(text), std::move(json), true};

  const record::Problem& failure = *finding.failure;
  if (finding.index != nullptr && failure.value != record::kNone) {
    Json::Array spoiled;
    for (const int value : failure.path) spoiled.push_back(JsonString(finding.index->path(Item::Value(value))));
    if (failure.path.size() > 1) {
      text += Line(absl::StrCat("  it reaches ", finding.index->path(Item::Value(failure.path.back())), " in ",
                                failure.path.size() - 1, failure.path.size() == 2 ? " op" : " ops"));
    }
    const bool has_op = failure.op != record::kNone;
    json.insert(json.end(), {{"op", has_op ? JsonString(finding.index->Label(Item::Op(failure.op))) : Json()},
                             {"backward", has_op && finding.index->graph().ops[failure.op].backward},
                             {"index", Json::ArrayOf(failure.index)},
                             {"element", JsonNumber(failure.element.AsDouble())},
                             {"spoiled", spoiled}});
  }
  json.emplace_back("failure_file", failure.failure_file.empty() ? Json() : JsonString(failure.failure_file));
  if (!failure.failure_file.empty()) text += Line("  `nnc-view replay` repeats it from " + failure.failure_file);
  return {std::move(text), std::move(json), true};
}

Report ReportOnDiff(const analysis::Diff& diff, int top) {
  Table table("lll");
  Json::Array changes;
  for (const analysis::Change& change : diff.changes) {
    const std::string kind(Name(change.kind));
    const std::string& before = diff.before->path(change.before);
    const bool has_moved = change.before && change.after && before != change.path;
    table.Add({kind, has_moved ? absl::StrCat(change.path, " (was ", before, ")") : change.path, change.detail});
    changes.emplace_back(Json::Object{{"kind", kind},
                                      {"path", JsonString(change.path)},
                                      {"path_before", change.before ? JsonString(before) : Json()},
                                      {"detail", JsonString(change.detail)}});
  }
  std::string text = diff.changes.empty() ? "Structure: the same\n" : "Structure\n" + table.ToString();

  Json divergence;
  if (const std::optional<analysis::Divergence>& first = diff.divergence) {
    absl::StrAppend(
        &text, "Values\n",
        Line(absl::StrCat("they first differ at step ", first->step, ", in ", first->path, ": ", first->detail)));
    divergence =
        Json::Object{{"step", first->step}, {"path", JsonString(first->path)}, {"detail", JsonString(first->detail)}};
  } else if (diff.steps_compared > 0) {
    absl::StrAppend(
        &text, "Values: the same, by their statistics",
        diff.steps_compared > 1 ? absl::StrCat(", at all ", diff.steps_compared, " steps that both recorded") : "",
        "\n");
  } else {
    text += "Values: not compared, as no step was recorded by both\n";
  }

  Table costs("lrrrr");
  const auto seconds = [&](double time) { return diff.seconds_before ? FormatSeconds(time) : "-"; };
  costs.Add({"scope, without those in it", "time before", "after", "memory before", "after"});
  costs.Add({"(whole step, and its peak)", seconds(diff.seconds_before.value_or(0)),
             seconds(diff.seconds_after.value_or(0)), FormatBytes(diff.arena_before), FormatBytes(diff.arena_after)});
  Json::Array deltas;
  for (const analysis::ScopeDelta& delta : First(diff.deltas, top)) {
    costs.Add({delta.path, seconds(delta.seconds_before), seconds(delta.seconds_after), FormatBytes(delta.bytes_before),
               FormatBytes(delta.bytes_after)});
    deltas.emplace_back(Json::Object{{"path", JsonString(delta.path)},
                                     {"seconds_before", diff.seconds_before ? Json(delta.seconds_before) : Json()},
                                     {"seconds_after", diff.seconds_after ? Json(delta.seconds_after) : Json()},
                                     {"bytes_before", delta.bytes_before},
                                     {"bytes_after", delta.bytes_after}});
  }
  const bool costs_differ = !diff.deltas.empty() || diff.arena_before != diff.arena_after;
  text += costs_differ          ? "Time and memory\n" + costs.ToString()
          : diff.seconds_before ? "Time and memory: the same\n"
                                : "Memory: the same; time was not measured in both\n";
  Json json = Json::Object{{"changes", changes},
                           {"divergence", divergence},
                           {"steps_compared", diff.steps_compared},
                           {"seconds_before", JsonNumber(diff.seconds_before)},
                           {"seconds_after", JsonNumber(diff.seconds_after)},
                           {"peak_bytes_before", diff.arena_before},
                           {"peak_bytes_after", diff.arena_after},
                           {"scopes", deltas}};
  return {std::move(text), std::move(json), !diff.empty()};
}

Report ReportOnTarget(const bench::Target& target, bool quick) {
  const bool counts = target.measured && !quick;
  const char* verdict = !counts ? "-" : target.met() ? "met" : "MISSED";
  const std::string measured =
      target.measured ? absl::StrFormat("%.4g %s", *target.measured, target.unit) : "not measured";
  const std::string line =
      absl::StrFormat("%-52s %12s  at most %-8s %-6s  %s", target.name, measured,
                      absl::StrCat(target.limit, " ", target.unit), verdict, record::Printable(target.note));
  Json json = Json::Object{{"target", target.name},
                           {"unit", target.unit},
                           {"limit", target.limit},
                           {"measured", JsonNumber(target.measured)},
                           {"met", counts ? Json(target.met()) : Json()},
                           {"note", JsonString(target.note)}};
  return {absl::StrCat(absl::StripTrailingAsciiWhitespace(line), "\n"), std::move(json), counts && !target.met()};
}

}  // namespace nnc::cli
