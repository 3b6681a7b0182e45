#include "models/deploy/exported_model.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/deploy/metadata.h"
#include "models/deploy/replay.h"
#include "models/deploy/tracing.h"
#include "models/io/file.h"
#include "nnc/core/spelling.h"

namespace nnc {
namespace {

using deploy::ValueType;

constexpr const char* kFormatKey = "nnc.format";
constexpr const char* kFormat = "1";
constexpr const char* kGraphsKey = "nnc.graphs";
constexpr const char* kParametersKey = "nnc.parameters";
constexpr const char* kConfigKey = "nnc.config";

std::vector<ValueType> InputTypes(const std::vector<Tensor>& examples) {
  std::vector<ValueType> types;
  std::optional<int64_t> batch;
  for (const Tensor& example : examples) {
    ValueType& type = types.emplace_back(ValueType::Of(example.dtype(), example.layout()));
    if (example.rank() == 0) continue;
    if (batch.value_or(example.size(0)) != example.size(0)) {
      Fail(absl::StrCat("export: the first axis of each input is the batch, but the examples have ", *batch, " and ",
                        example.size(0), " samples"));
    }
    batch = example.size(0);
    type.shape[0] = deploy::kBatch;
  }
  if (!batch) Fail("export: needs an example input with a batch axis");
  return types;
}

// Calls `use` with a batch that the schema has prepared, and computes nothing.
template <typename Use>
void WithPrepared(const Schema& schema, int64_t batch, Device device, Use use) {
  Record(deploy::TypesAt({ValueType::Batched(schema.dtype(), schema.shape())}, batch), device,
         [&](const std::vector<Tensor>& raw) { return use(std::vector{schema.Prepare(raw[0])}); });
}

std::vector<std::string> Describe(const std::vector<ValueType>& types) {
  std::vector<std::string> texts;
  for (const ValueType& type : types) texts.push_back(type.ToString());
  return texts;
}

Json RequireJson(const Metadata& metadata, const char* key) {
  std::optional<Json> json = deploy::FindJson(metadata, key);
  if (!json) Fail(absl::StrCat("the metadata lacks ", key));
  return *std::move(json);
}

}  // namespace

ExportedModel::ExportedModel(const Module& model, const std::vector<Tensor>& examples, Location where) {
  const CallSite site(where);
  Trace(model, examples);
}

ExportedModel::ExportedModel(const Module& model, const Schema& schema, Location where) : schema_(schema) {
  const CallSite site(where);
  const TensorList parameters = model.Parameters();
  std::vector<Tensor> examples;
  WithPrepared(schema, 2, parameters.empty() ? DefaultDevice() : parameters[0].device(),
               [&](const std::vector<Tensor>& prepared) { return examples = prepared; });
  Trace(model, examples);
}

void ExportedModel::Trace(const Module& model, const std::vector<Tensor>& examples) {
  const std::vector<ValueType> inputs = InputTypes(examples);
  const Device device = examples[0].device();
  const InferenceMode inference(model);
  const TensorFunction call = [&](const std::vector<Tensor>& x) {
    const TensorList outputs = model.Call(x);
    return std::vector<Tensor>(outputs.begin(), outputs.end());
  };
  // Makes the parameters of a model that has never run.
  Record(deploy::TypesAt(inputs, std::ranges::find_if(examples, &Tensor::rank)->size(0)), device, call);
  const TensorMap state = model.State();
  deploy::Traced traced = deploy::TraceEveryBatch(call, inputs, state, device);

  const NoGrad no_grad;
  for (const auto& [name, tensor] : state) {
    if (name.starts_with(deploy::kConstantPrefix)) Fail(absl::StrCat("export: the name ", name, " is reserved"));
    state_[name] = tensor.Clone().SetName(name);
  }
  for (const auto& [name, tensor] : traced.constants) constants_[name] = tensor.Clone();
  for (const auto& [name, tensor] : model.NamedParameters()) parameter_names_.push_back(name);
  // By way of the reader, so that no file is written that it would refuse.
  graphs_ = std::make_shared<deploy::Graphs>(deploy::Graphs::FromJson(traced.graphs.ToJson()));
  Verify(device);
}

void ExportedModel::Verify(Device device) const {
  const TensorMap tensors = AllTensors();
  for (const auto& [least_batch, graph] : graphs_->All()) {
    // The general graph is linear in the batch size, so two sizes show most faults. Each plan checks its own again.
    for (int64_t batch = least_batch; batch <= least_batch + (graph == &graphs_->general ? 1 : 0); ++batch) {
      const auto replay = [&](const std::vector<Tensor>& inputs) {
        std::vector<Tensor> outputs = deploy::BoundGraph(*graph, tensors).Replay(inputs, batch);
        if (schema_) schema_->Finish(outputs[0]);
        return outputs;
      };
      if (schema_) {
        WithPrepared(*schema_, batch, device, replay);
      } else {
        Record(deploy::TypesAt(graphs_->general.inputs, batch), device, replay);
      }
    }
  }
}

ExportedModel ExportedModel::WithConfig(const Config& config) const {
  ExportedModel copy = *this;
  copy.config_ = {{kConfigKey, config.text()}, {deploy::kArgsKey, deploy::FormatArgs(config.args())}};
  return copy;
}

ExportedModel ExportedModel::Load(const std::string& path, Device device, Location where) {
  const CallSite site(where);
  TensorFile file = LoadWithMetadata(path, device);
  try {
    return FromContents(std::move(file), device);
  } catch (const Error& error) {
    io::FailInFile(path, error.cause());
  }
}

ExportedModel ExportedModel::FromContents(TensorFile file, Device device, Location where) {
  const CallSite site(where);
  auto& [tensors, metadata] = file;
  ExportedModel model;
  if (!IsIn(metadata)) Fail("holds tensors but no graph: make a model's file with `nnc merge` or nnc::Export");
  if (metadata[kFormatKey] != kFormat) {
    Fail(absl::StrCat("has format ", Quoted(metadata[kFormatKey]), ", and this version of nnc reads ", kFormat));
  }
  for (auto& [name, tensor] : tensors) {
    (name.starts_with(deploy::kConstantPrefix) ? model.constants_ : model.state_)[name] = std::move(tensor);
  }
  for (const Json names = RequireJson(metadata, kParametersKey); const Json& name : names.items()) {
    if (!model.state_.contains(name.AsString())) name.Fail("there is no tensor named " + Quoted(name.AsString()));
    model.parameter_names_.push_back(name.AsString());
  }
  model.graphs_ = std::make_shared<deploy::Graphs>(deploy::Graphs::FromJson(RequireJson(metadata, kGraphsKey)));
  model.schema_ = deploy::ReadSchema(metadata);
  for (const char* key : {kConfigKey, deploy::kArgsKey}) model.config_.insert(metadata.extract(key));
  model.Verify(device);
  return model;
}

void ExportedModel::Save(const std::string& path, Location where) const {
  Metadata metadata = config_;
  metadata[kFormatKey] = kFormat;
  metadata[kGraphsKey] = graphs_->ToJson().Dump();
  metadata[kParametersKey] = Json::ArrayOf(parameter_names_).Dump();
  if (schema_) metadata[deploy::kSchemaKey] = schema_->ToJson().Dump();
  nnc::Save(AllTensors(), path, metadata, where);
}

bool ExportedModel::IsIn(const Metadata& metadata) { return metadata.contains(kFormatKey); }

TensorMap ExportedModel::AllTensors() const {
  TensorMap tensors = state_;
  tensors.insert(constants_.begin(), constants_.end());
  return tensors;
}

NamedTensors ExportedModel::NamedParameters() const {
  NamedTensors parameters;
  for (const std::string& name : parameter_names_) parameters.emplace_back(name, state_.at(name));
  return parameters;
}

std::optional<Config> ExportedModel::config() const {
  if (!config_.contains(kConfigKey)) return std::nullopt;
  return Config::Parse(config_.at(kConfigKey), kConfigKey, deploy::ReadArgs(config_));
}

std::vector<std::string> ExportedModel::DescribeInputs() const { return Describe(graphs_->general.inputs); }
std::vector<std::string> ExportedModel::DescribeOutputs() const { return Describe(graphs_->general.OutputTypes()); }

Schema ExportedModel::InputSchema(Location where) const {
  const CallSite site(where);
  if (schema_) return *schema_;
  const std::vector<ValueType>& inputs = graphs_->general.inputs;
  if (inputs.size() != 1) Fail(absl::StrCat("the model takes ", inputs.size(), " inputs, and a file gives only one"));
  return Schema({.shape = inputs[0].At(1).Select(0, 0).shape, .dtype = inputs[0].dtype});
}

Recording ExportedModel::RecordGraph(int64_t batch) const {
  const deploy::BoundGraph bound(graphs_->general, AllTensors());
  const Device device = bound.tensors.empty() ? DefaultDevice() : bound.tensors[0].device();
  Recording recording = Record(deploy::TypesAt(bound.graph.inputs, batch), device,
                               [&](const std::vector<Tensor>& inputs) { return bound.Replay(inputs, batch); });
  std::map<const void*, std::string> names;
  for (size_t i = 0; i < bound.tensors.size(); ++i) {
    names.emplace(deploy::VariableAddress(bound.tensors[i]), bound.graph.tensors[i].name);
  }
  auto captured = recording.captured.begin();
  for (symbolic::Value& value : recording.graph.values | std::views::drop(bound.graph.inputs.size())) {
    if (value.is_input()) value.name = std::make_shared<std::string>(names[deploy::VariableAddress(*captured++)]);
  }
  return recording;
}

void Export(const Module& model, const std::vector<Tensor>& examples, const std::string& path, Location where) {
  ExportedModel(model, examples, where).Save(path, where);
}

void Export(const Module& model, const Schema& schema, const std::string& path, Location where) {
  ExportedModel(model, schema, where).Save(path, where);
}

}  // namespace nnc
