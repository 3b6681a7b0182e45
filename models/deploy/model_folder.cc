#include "models/deploy/model_folder.h"

#include <filesystem>
#include <span>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/data/dataset.h"
#include "models/deploy/exported_model.h"
#include "models/deploy/metadata.h"
#include "models/io/file.h"
#include "nnc/core/spelling.h"

namespace nnc {
namespace {

namespace fs = std::filesystem;

bool IsMergedModel(const std::string& path) {
  try {
    return ExportedModel::IsIn(LoadMetadata(path));
  } catch (const Error&) {
    return false;
  }
}

void CheckSparesFolder(const fs::path& folder, const std::string& path) {
  std::error_code absent;
  const fs::path target = fs::canonical(path, absent);
  if (absent) return;
  const auto is = [&](const fs::path& a, const fs::path& b) { return fs::equivalent(a, b, absent); };
  if (is(target, folder / kConfigFileName) || is(target, folder / kStateFileName) ||
      (is(target.parent_path(), folder) && !IsMergedModel(path))) {
    io::FailInFile(path, "is one of the folder's own files; give the merged model another name");
  }
}

ExportedModel ExportFolder(const ModelFolder& folder) {
  const Module model = folder.config.MakeModel();
  model.LoadState(folder.state);
  const std::vector<ConfigInput> inputs = folder.config.Inputs();
  if (folder.schema && inputs.size() > 1) {
    Fail(absl::StrCat("the model takes ", inputs.size(), " inputs, but its data gives one; set the argument that ends ",
                      "it at its prediction"));
  }
  if (folder.schema) return {model, *folder.schema};
  const std::optional<Schema> simple = DatasetOptions::FromJson(folder.config.data()).simple;
  if (simple && (inputs.empty() || (inputs.size() == 1 && inputs[0].dtype == simple->dtype()))) return {model, *simple};

  std::vector<Tensor> examples;
  for (const ConfigInput& input : inputs) {
    if (!input.shape) Fail(absl::StrCat("the input ", Quoted(input.name), " needs a \"shape\" to be merged"));
    Dims shape = *input.shape;
    shape.insert(0, 2);
    examples.push_back(Unbound(shape, {input.dtype}));
  }
  if (examples.empty()) Fail("nothing gives the shape of an input: declare the model's \"inputs\", or save a schema");
  return {model, examples};
}

}  // namespace

void SaveModelFolder(const std::string& folder, const Config& config, const TensorMap& state,
                     const std::optional<Schema>& schema, Location where) {
  const CallSite site(where);
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) io::FailInFile(folder, "cannot make the folder: " + error.message());
  Metadata metadata = {{deploy::kArgsKey, deploy::FormatArgs(config.args())}};
  if (schema) metadata[deploy::kSchemaKey] = schema->ToJson().Dump();

  io::AtomicFile config_file(fs::path(folder) / kConfigFileName);
  config_file.Write(std::as_bytes(std::span(config.text())));
  config_file.Sync();
  Save(state, fs::path(folder) / kStateFileName, metadata);
  config_file.Commit();
}

ModelFolder LoadModelFolder(const std::string& folder, const Config::Args& args, Device device, Location where) {
  const CallSite site(where);
  std::error_code ignored;
  if (!fs::is_directory(folder, ignored)) {
    io::FailInFile(folder, absl::StrCat("expected a folder with ", kConfigFileName, " and ", kStateFileName));
  }
  const std::string path = fs::path(folder) / kStateFileName;
  auto [state, metadata] = LoadWithMetadata(path, device);
  Config::Args all_args = args;
  std::optional<Schema> schema;
  try {
    all_args.merge(deploy::ReadArgs(metadata));
    schema = deploy::ReadSchema(metadata);
  } catch (const Error& error) {
    io::FailInFile(path, error.cause());
  }
  return {Config::Read(fs::path(folder) / kConfigFileName, all_args), std::move(state), std::move(schema)};
}

void MergeModelFolder(const std::string& folder, const std::string& path, const Config::Args& args, Location where) {
  const CallSite site(where);
  CheckSparesFolder(folder, path);
  const ModelFolder contents = LoadModelFolder(folder, args);
  std::optional<ExportedModel> model;
  try {
    model = ExportFolder(contents);
  } catch (const Error& error) {
    io::FailInFile(folder, error.cause());
  }
  model->WithConfig(contents.config).Save(path);
}

}  // namespace nnc
