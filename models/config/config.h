// A configuration: JSON that describes a network, and optionally its data and how to train it. docs/configuration.md
// has the format.
//
//   const nnc::Config config = nnc::Config::Read("net.json", {{"width", "256"}});
//   nnc::Module model = config.MakeModel();
//   std::unique_ptr<nnc::Optimizer> optimizer = config.MakeOptimizer(model);
//
// Every failure is an Error that names the file and the key, also when a layer first runs. A Config never changes, so
// threads may share one.

#ifndef MODELS_CONFIG_CONFIG_H_
#define MODELS_CONFIG_CONFIG_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/config/input.h"
#include "models/io/json.h"
#include "models/layers/module.h"
#include "models/optim/optimizer.h"
#include "models/optim/schedule.h"

namespace nnc {

// The "train" object. What it leaves out is the program's to choose.
struct TrainSettings {
  std::optional<int> epochs;
  std::optional<int64_t> batch_size;
  std::optional<int> patience;           // Epochs without progress before training stops; 0 for never.
  std::optional<double> clip_grad_norm;  // Positive.
};

class Config {
 public:
  // Values as they are typed after --arg. Each is read as the kind of value that its default is.
  using Args = std::map<std::string, std::string>;

  static constexpr int64_t kMaxBytes = 1 << 20;

  // These check all but the layers, which MakeModel does. An argument that the text does not declare is an error.
  static Config Read(const std::string& file, const Args& args = {});
  // `source` names the text in errors.
  static Config Parse(std::string text, std::string source, const Args& args = {});
  // From "K=V" for each argument. Fails if one has no "=", or is given twice.
  static Args ParseArgs(const std::vector<std::string>& pairs);

  // With arguments that a program works out, such as "outputs" from the data. Those that the text does not declare,
  // or that were given already, are passed over.
  Config Supply(const Args& args) const;

  // Parse(text(), source(), args()) gives this configuration again.
  const std::string& text() const { return text_; }
  const std::string& source() const { return source_; }
  const Args& args() const { return args_; }

  // A new model. It has no parameters until its first call, a DryRun or LoadState.
  Module MakeModel() const;
  // None if the model does not declare them.
  std::vector<ConfigInput> Inputs() const;
  // By default AdamW, with a learning rate of 1e-3.
  std::unique_ptr<Optimizer> MakeOptimizer(const Module& model) const;
  // For a run of this many steps. By default constant.
  Schedule MakeSchedule(int64_t total_steps) const;

  // The "data" object with the arguments filled in, or an empty one.
  const Json& data() const { return data_; }
  const TrainSettings& train() const { return train_; }

 private:
  Config(std::string text, std::string source, Args args);

  // A member of the root with the arguments filled in, or an empty object.
  Json Section(std::string_view key) const;
  // All but whether its groups select anything.
  void CheckOptimizer() const;

  std::string text_;
  std::string source_;
  Args args_;
  Json root_;
  Json values_;  // Of all the arguments.
  Json data_;
  TrainSettings train_;
};

}  // namespace nnc

#endif  // MODELS_CONFIG_CONFIG_H_
