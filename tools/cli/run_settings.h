// What a run of `nnc train` was asked to do. It is kept in the run's folder, so that --resume needs no other flag.

#ifndef TOOLS_CLI_RUN_SETTINGS_H_
#define TOOLS_CLI_RUN_SETTINGS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "models/config/config.h"
#include "models/data/dataset.h"
#include "nnc/core/device.h"

namespace nnc::cli {

// Only those that were given.
struct RunFlags {
  std::optional<std::string> model;
  std::vector<std::string> args;
  std::optional<std::string> data;
  std::optional<std::string> target;
  std::vector<std::string> data_options;
  std::optional<int64_t> seed;
  std::optional<int> epochs;
  std::optional<int64_t> batch_size;
  std::optional<int> patience;
  std::optional<Device> device;
  std::optional<int> threads;
  std::optional<int> replicas;
};

struct RunSettings {
  // What is left open here, the data settles.
  static RunSettings ForNewRun(const RunFlags& flags, int processes);
  static RunSettings Parse(const std::string& text, const std::string& source);
  std::string ToText() const;

  DatasetOptions DataOptions() const;

  // Takes up the flags of a resumed run, and fails on those that would make it another. Returns notes for the user.
  std::vector<std::string> Resume(const RunFlags& flags, int now_processes);

  Config config;
  std::string data;           // Empty for the sample.
  std::string folder;         // Where relative paths start.
  Config::Args data_options;  // They override the configuration's.
  int64_t seed = 0;
  std::optional<int> epochs;
  std::optional<int64_t> batch_size;
  std::optional<int> patience;
  Device device;
  int threads = 1;
  int replicas = 1;
  int processes = 1;
};

// For a folder under runs/: "cnn", or "net" for a/net.json.
std::string RunName(const RunFlags& flags);

}  // namespace nnc::cli

#endif  // TOOLS_CLI_RUN_SETTINGS_H_
