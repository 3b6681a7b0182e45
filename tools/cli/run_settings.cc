#include "tools/cli/run_settings.h"

#include <algorithm>
#include <filesystem>
#include <limits>

#include "absl/strings/str_cat.h"
#include "models/zoo/zoo.h"
#include "nnc/core/threads.h"

namespace nnc::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDefaultModel = "cnn";
constexpr int kVersion = 1;

Config::Args DataOptionsOf(const RunFlags& flags) {
  Config::Args options = Config::ParseArgs(flags.data_options);
  if (flags.target) options["target"] = Json(*flags.target).Dump();
  return options;
}

Config::Args ArgsFrom(const Json& json) {
  Config::Args args;
  for (const auto& [name, value] : json.members()) args[name] = value.AsString();
  return args;
}

// Text needs no quotes.
Json ValueOf(const std::string& key, const std::string& text) {
  const std::string source = "--data-option " + key;
  try {
    return Json::Parse(text, source);
  } catch (const Error&) {
    if (text.starts_with('[') || text.starts_with('{')) throw;
    return Json::Parse(Json(text).Dump(), source);
  }
}

}  // namespace

std::string RunName(const RunFlags& flags) { return fs::path(flags.model.value_or(kDefaultModel)).stem(); }

RunSettings RunSettings::ForNewRun(const RunFlags& flags, int processes) {
  const Config config = zoo::Find(flags.model.value_or(kDefaultModel), Config::ParseArgs(flags.args));
  return {.config = config,
          .data = flags.data.value_or(""),
          .folder = fs::current_path(),
          .data_options = DataOptionsOf(flags),
          .seed = flags.seed.value_or(0),
          .epochs = flags.epochs ? flags.epochs : config.train().epochs,
          .batch_size = flags.batch_size ? flags.batch_size : config.train().batch_size,
          .patience = flags.patience ? flags.patience : config.train().patience,
          .device = flags.device.value_or(Device::Cpu()),
          .threads = flags.threads.value_or(ThreadCount()),
          .replicas = flags.replicas.value_or(1),
          .processes = processes};
}

RunSettings RunSettings::Parse(const std::string& text, const std::string& source) {
  const Json json = Json::Parse(text, source);
  if (json["version"].AsInt() != kVersion) json.Fail("was written by a later version of nnc");
  const auto count = [&](const char* key, int low = 1, int high = std::numeric_limits<int>::max()) {
    return static_cast<int>(json[key].AsInt(low, high));
  };
  const auto open_count = [&](const char* key, int low) {
    return json[key].is_null() ? std::nullopt : std::optional(count(key, low));
  };
  return {.config = Config::Parse(json["configuration"].AsString(), json["model"].AsString(), ArgsFrom(json["args"])),
          .data = json["data"].AsString(),
          .folder = json["folder"].AsString(),
          .data_options = ArgsFrom(json["data_options"]),
          .seed = json["seed"].AsInt(0),
          .epochs = open_count("epochs", 1),
          .batch_size = open_count("batch_size", 1),
          .patience = open_count("patience", 0),
          .device = ParseDevice(json["device"].AsString()),
          .threads = count("threads", 1, kMaxThreads),
          .replicas = count("replicas"),
          .processes = count("processes")};
}

std::string RunSettings::ToText() const {
  const auto open = [](const auto& value) { return value ? Json(*value) : Json(); };
  const Json json = Json::Object{{"version", kVersion},
                                 {"model", config.source()},
                                 {"args", Json::Object(config.args().begin(), config.args().end())},
                                 {"data", data},
                                 {"folder", folder},
                                 {"data_options", Json::Object(data_options.begin(), data_options.end())},
                                 {"seed", seed},
                                 {"epochs", open(epochs)},
                                 {"batch_size", open(batch_size)},
                                 {"patience", open(patience)},
                                 {"device", ToString(device)},
                                 {"threads", threads},
                                 {"replicas", replicas},
                                 {"processes", processes},
                                 {"configuration", config.text()}};
  return json.Dump() + "\n";
}

DatasetOptions RunSettings::DataOptions() const {
  // By itself first, so that a mistake in the file is blamed on the file.
  DatasetOptions::FromJson(config.data());
  Json::Object members = config.data().members();
  std::erase_if(members, [&](const auto& member) { return data_options.contains(member.first); });
  for (const auto& [key, text] : data_options) members.emplace_back(key, ValueOf(key, text));
  return DatasetOptions::FromJson(members);
}

std::vector<std::string> RunSettings::Resume(const RunFlags& flags, int now_processes) {
  const auto require = [](bool is_same, const char* what) {
    if (!is_same) Fail(absl::StrCat("cannot resume with another ", what, " than the run started with"));
  };
  require(!flags.model || zoo::Find(*flags.model, config.args()).text() == config.text(), "model");
  require(flags.args.empty() || Config::ParseArgs(flags.args) == config.args(), "--arg");
  require(std::ranges::includes(data_options, DataOptionsOf(flags)), "--target or --data-option");
  require(flags.seed.value_or(seed) == seed, "--seed");
  require(!flags.batch_size || flags.batch_size == batch_size, "--batch-size");

  // The checkpoint knows the data by its contents, so it may move.
  if (flags.data) data = fs::absolute(*flags.data);
  if (flags.patience) patience = flags.patience;
  std::vector<std::string> notes;
  if (flags.epochs && flags.epochs != epochs) {
    epochs = flags.epochs;
    notes.push_back(absl::StrCat("The schedule is now laid over ", *epochs, " epochs."));
  }
  const auto change = [&](auto& setting, const auto& now, const char* what) {
    if (setting != now) notes.push_back(absl::StrCat("With ", what, ", the run will not repeat bit for bit."));
    setting = now;
  };
  change(device, flags.device.value_or(device), "another device");
  change(threads, flags.threads.value_or(now_processes == processes ? threads : ThreadCount()), "other threads");
  change(replicas, flags.replicas.value_or(now_processes > 1 ? 1 : replicas), "another number of replicas");
  change(processes, now_processes, "another number of processes");
  return notes;
}

}  // namespace nnc::cli
