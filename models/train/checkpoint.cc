#include "models/train/checkpoint.h"

#include <filesystem>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/io/file.h"
#include "models/io/safetensors.h"
#include "models/train/processes.h"
#include "models/train/state_names.h"

namespace nnc::internal {
namespace {

constexpr const char* kKey = "nnc.checkpoint";
constexpr int kVersion = 1;

Json ToJson(const RunIdentity& run) {
  return Json::Object{{"data", run.data}, {"batch size", run.batch_size}, {"seed", absl::StrCat(run.seed)}};
}

Json ToJson(const EpochReport& report) {
  const auto optional = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  return Json::Object{{"epoch", report.epoch},
                      {"loss", report.loss},
                      {"test_loss", optional(report.test_loss)},
                      {"test_accuracy", optional(report.test_accuracy)},
                      {"test_rmse", optional(report.test_rmse)},
                      {"seconds", report.seconds}};
}

int EpochFrom(const Json& json) { return static_cast<int>(json.AsInt(0, std::numeric_limits<int>::max() - 1)); }

EpochReport ReportFrom(const Json& json) {
  const auto optional = [](const Json& value) {
    return value.is_null() ? std::nullopt : std::optional(value.AsDouble());
  };
  return {EpochFrom(json["epoch"]),        json["loss"].AsDouble(),     optional(json["test_loss"]),
          optional(json["test_accuracy"]), optional(json["test_rmse"]), json["seconds"].AsDouble()};
}

}  // namespace

void SaveCheckpoint(const Checkpoint& checkpoint, const RunIdentity& run, const std::string& path) {
  const Position& position = checkpoint.position;
  TensorMap tensors = checkpoint.learner;
  AddUnder("kept.", position.kept_weights, tensors);
  const Json header = Json::Object{{"version", kVersion},
                                   {"run", ToJson(run)},
                                   {"epochs_done", position.epochs_done},
                                   {"batches_done", position.batches_done},
                                   {"loss_sum", position.loss_sum},
                                   {"seconds", position.seconds},
                                   {"kept", ToJson(position.kept)}};
  Save(tensors, path, {{kKey, header.Dump()}});
}

std::optional<Checkpoint> LoadCheckpoint(const std::string& path, const RunIdentity& run, Communicator* processes) {
  TensorFile file;
  if (IsFirst(processes) && std::filesystem::exists(std::filesystem::symlink_status(path))) {
    file = LoadWithMetadata(path, Device::Cpu());
    if (!file.metadata.contains(kKey)) io::FailInFile(path, "is not a checkpoint of a run");
  }
  const std::string text = FromFirst(processes, file.metadata[kKey]);
  if (text.empty()) return std::nullopt;

  const Json header = Json::Parse(text, path);
  if (header["version"].AsInt() != kVersion) io::FailInFile(path, "was written by a later version of nnc");
  const Json own = ToJson(run);
  for (const auto& [key, value] : own.members()) {
    if (header["run"][key].Dump() != value.Dump()) {
      io::FailInFile(path, absl::StrCat("cannot resume, because the ", key, " is not what this run started with"));
    }
  }
  const TensorMap tensors = FromFirst(processes, file.tensors);
  return Checkpoint{{.epochs_done = EpochFrom(header["epochs_done"]),
                     .batches_done = header["batches_done"].AsInt(0),
                     .loss_sum = header["loss_sum"].AsDouble(),
                     .seconds = header["seconds"].AsDouble(),
                     .kept = ReportFrom(header["kept"]),
                     .kept_weights = PartUnder("kept.", tensors)},
                    tensors};
}

}  // namespace nnc::internal
