#include "viz/analysis/open.h"

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "models/deploy/exported_model.h"
#include "nnc/compiler/compiler.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/backends.h"
#include "nnc/dynamic/recording.h"
#include "viz/guard/statistics.h"
#include "viz/record/describe.h"
#include "viz/record/recording.h"

namespace nnc::analysis {
namespace {

constexpr int64_t kBatch = 32;

// A model's file keeps no scopes, but its tensors' names tell most of them: an op that reads "a.b.weight" stands in
// a/b, and any other in the innermost scope around the ops of that kind before and after it.
void InferScopes(record::Graph& graph) {
  std::map<std::pair<int, std::string_view>, int> known;
  const auto scope_of = [&](std::string_view tensor) {
    const std::vector<std::string_view> names = absl::StrSplit(tensor, '.');
    int scope = kNone;
    for (const std::string_view name :
         std::span(names).first(std::min<size_t>(names.size() - 1, record::kMaxScopeDepth))) {
      const auto [found, is_new] = known.try_emplace({scope, name}, graph.scopes.size());
      if (is_new) graph.scopes.push_back({scope, std::string(name)});
      scope = found->second;
    }
    return scope;
  };
  int last = kNone;
  int placed = 0;
  for (int id = 0; id < std::ssize(graph.ops); ++id) {
    const auto named = std::ranges::find_if(graph.ops[id].operands, [&](const record::Operand& operand) {
      const std::string& name = graph.values[operand.value].name;
      return name.find('.') != std::string::npos && !name.starts_with("nnc.");
    });
    if (named == graph.ops[id].operands.end()) continue;
    const int scope = scope_of(graph.values[named->value].name);
    // A parent is always an earlier scope.
    for (int other = scope; last != other;)
      std::tie(last, other) = std::pair(graph.scopes[std::max(last, other)].parent, std::min(last, other));
    for (; placed < id; ++placed) graph.ops[placed].scope = last;
    graph.ops[placed++].scope = last = scope;
  }
}

// The file's tensors are the graph's last inputs.
record::Samples SamplesOf(const symbolic::Graph& graph, std::span<const Tensor> tensors) {
  record::Samples samples;
  for (int id = std::ssize(graph.values) - 1; !tensors.empty(); --id) {
    if (!graph.values[id].is_input()) continue;
    const record::Statistics statistics = guard::StatisticsOf(tensors.back());
    samples.samples.push_back(
        {id, record::Origin::kStored, statistics, guard::HistogramOf(tensors.back(), statistics)});
    tensors = tensors.first(tensors.size() - 1);
  }
  std::ranges::reverse(samples.samples);
  return samples;
}

std::unique_ptr<Run> OpenModel(const std::filesystem::path& path) {
  const Device cpu = ParseDevice("cpu");
  const ExportedModel model = ExportedModel::Load(path, cpu);
  auto [graph, tensors] = model.RecordGraph(kBatch);
  // Those would be nnc's own lines.
  for (symbolic::Node& node : graph.nodes) node.provenance = {};
  const runtime::PlanOptions options = {.threads = ThreadCount()};
  const runtime::Plan plan = compiler::CompileGraph(graph, BackendOf(cpu), options);

  record::Program program = record::Describe(graph, nullptr, &plan);
  std::set<std::string> parameters;
  for (const auto& [name, tensor] : model.NamedParameters()) parameters.insert(name);
  for (record::Value& value : program.graph.values) {
    if (value.is_input() && parameters.contains(value.name)) value.kind = record::Value::Kind::kParameter;
  }
  InferScopes(program.graph);

  std::vector<record::Record> records;
  records.emplace_back(record::RunInfo{.name = path.stem(), .device = "cpu", .threads = options.threads});
  records.emplace_back(std::move(program));
  records.emplace_back(record::Explain(graph, plan, BackendOf(cpu), options));
  records.emplace_back(SamplesOf(graph, tensors));
  records.emplace_back(record::Status{.state = record::Status::State::kFinished});
  return Run::Of(std::move(records), Run::Kind::kModel, path);
}

}  // namespace

std::unique_ptr<Run> OpenRun(const std::filesystem::path& path, std::function<void()> on_news) {
  if (std::error_code ignored; is_directory(path, ignored)) {
    Fail(absl::StrCat(path.string(),
                      ": is a folder; give a run's socket, a recording, or the file that `nnc merge` makes"));
  }
  if (std::error_code ignored; !is_regular_file(path, ignored) || record::IsRecording(path)) {
    return Run::Open(path, std::move(on_news));
  }
  try {
    LoadMetadata(path);
  } catch (const Error&) {
    if (path.extension() == ".safetensors") throw;
    Fail(absl::StrCat(path.string(), ": is neither a recording nor a merged model"));
  }
  return OpenModel(path);
}

}  // namespace nnc::analysis
