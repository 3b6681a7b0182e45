// nnc info: verifies a safetensors file, and prints what it holds.

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "models/deploy/exported_model.h"
#include "models/deploy/model_folder.h"
#include "nnc/core/spelling.h"
#include "tools/cli/commands.h"
#include "tools/cli/printing.h"

namespace nnc::cli {
namespace {

int64_t ParameterCount(const ExportedModel& model) {
  int64_t count = 0;
  for (const auto& [name, parameter] : model.NamedParameters()) count += parameter.count();
  return count;
}

Json ModelJson(const ExportedModel& model) {
  const std::optional<Config> config = model.config();
  return Json::Object{{"inputs", Json::ArrayOf(model.DescribeInputs())},
                      {"outputs", Json::ArrayOf(model.DescribeOutputs())},
                      {"parameters", ParameterCount(model)},
                      {"data", model.schema() ? model.schema()->ToJson() : Json()},
                      {"config", config ? Json(config->text()) : Json()},
                      {"args", config ? Json::Object(config->args().begin(), config->args().end()) : Json::Object()}};
}

void PrintJson(const FileSummary& file, const std::optional<ExportedModel>& model) {
  Json::Array tensors;
  for (const auto& [name, dtype, shape, bytes] : file.entries) {
    tensors.emplace_back(
        Json::Object{{"name", name}, {"dtype", dtype}, {"shape", Json::ArrayOf(shape)}, {"bytes", bytes}});
  }
  const Json line = Json::Object{{"checksum", file.has_checksum},
                                 {"model", model ? ModelJson(*model) : Json()},
                                 {"tensors", tensors},
                                 {"metadata", Json::Object(file.metadata.begin(), file.metadata.end())}};
  std::cout << Escaped(line.Dump()) << '\n';
}

void PrintField(const std::string& name, const std::vector<std::string>& items) {
  constexpr size_t kMaxItems = 50;
  if (items.empty()) return;
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(items.size(), kMaxItems); ++i) shown.push_back(Printable(items[i]));
  if (items.size() > kMaxItems) shown.push_back(absl::StrCat("and ", items.size() - kMaxItems, " more"));
  std::cout << absl::StrFormat("%-11s %s\n", Printable(name), absl::StrJoin(shown, ", "));
}

std::vector<std::string> NamesOf(const std::vector<Schema::Column>& columns) {
  std::vector<std::string> names;
  for (const Schema::Column& column : columns) names.push_back(column.name);
  return names;
}

void PrintModel(const ExportedModel& model) {
  if (const std::optional<Schema>& schema = model.schema()) {
    PrintField("data", {std::string(Name(schema->kind())), "each " + ToString(schema->dtype(), schema->shape())});
    PrintField("columns", NamesOf(schema->fields().columns));
    PrintField("target", NamesOf(schema->fields().targets));
    PrintField("classes", schema->classes());
  }
  PrintField("inputs", model.DescribeInputs());
  PrintField("outputs", model.DescribeOutputs());
  PrintField("parameters", {absl::StrCat(ParameterCount(model))});
  if (const std::optional<Config> config = model.config()) {
    std::vector<std::string> args;
    for (const auto& [key, value] : config->args()) args.push_back(absl::StrCat(key, "=", value));
    PrintField("arguments", args);
  }
}

void PrintText(const FileSummary& file, const std::optional<ExportedModel>& model) {
  constexpr int kWidestName = 80;
  int64_t bytes = 0;
  int width = 0;
  for (const FileSummary::Entry& entry : file.entries) {
    bytes += entry.bytes;
    width = std::clamp(static_cast<int>(entry.name.size()), width, kWidestName);
  }
  PrintField("holds", {model ? "a model" : "tensors without a graph"});
  PrintField("checksum", {file.has_checksum ? "verified" : "none"});
  if (model) PrintModel(*model);
  for (const auto& [key, value] : file.metadata) {
    if (!model || !key.starts_with("nnc.")) PrintField(key, {Escaped(Quoted(value))});
  }
  PrintField("tensors", {absl::StrCat(file.entries.size(), " in ", bytes, " bytes")});
  for (const FileSummary::Entry& entry : file.entries) {
    std::cout << absl::StrFormat("  %-*s  %s%s\n", width, Printable(entry.name), entry.dtype, ToString(entry.shape));
  }
}

void PrintInfo(std::filesystem::path path, bool json) {
  if (std::error_code ignored; is_directory(path, ignored)) path /= kStateFileName;
  const FileSummary file = InspectFile(path);
  const auto print = json ? PrintJson : PrintText;
  std::optional<ExportedModel> model;
  try {
    if (ExportedModel::IsIn(file.metadata)) model = ExportedModel::Load(path);
  } catch (const Error&) {
    print(file, model);  // The tensors may be of use even if this program cannot run the graph.
    throw;
  }
  print(file, model);
  FinishOutput();
}

}  // namespace

void AddInfoCommand(CLI::App& app) {
  struct Flags {
    std::string path;
    bool json = false;
  };
  const auto flags = std::make_shared<Flags>();
  CLI::App& command = *app.add_subcommand("info", "Verify a model or any safetensors file, and print what it holds");
  command.add_option("FILE", flags->path, "The file, or a run's folder")->required();
  command.add_flag("--json", flags->json, "Print a line of JSON");
  command.callback([flags] { PrintInfo(flags->path, flags->json); });
}

}  // namespace nnc::cli
