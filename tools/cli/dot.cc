// nnc dot: prints the graph of a model's inference or training step, or a table of its layers.

#include "viz/dot/dot.h"

#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "models/layers/summary.h"
#include "models/zoo/zoo.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/loss.h"
#include "nnc/ops/random.h"
#include "tools/bench/workloads.h"
#include "tools/cli/commands.h"

namespace nnc::cli {
namespace {

constexpr int64_t kLargest = 1 << 30;
constexpr int64_t kBatchSize = 128;
constexpr double kTimingSeconds = 0.5;

struct DotFlags {
  std::string model;
  std::vector<std::string> args;
  std::vector<int64_t> input;
  Device device;
  bool train = false;
  bool summary = false;
  DotOptions options;
};

// --input is the shape of the first. The others have its batch size, and the shapes that they declare.
TensorList RandomInputs(const Config& config, const DotFlags& flags) {
  std::vector<ConfigInput> declared = config.Inputs();
  if (declared.empty()) declared.push_back({"x"});
  if (!flags.input.empty()) {
    declared[0].shape = Dims(std::span(flags.input).subspan(1));
  } else if (!declared[0].shape) {
    declared[0].shape = {1, 28, 28};
  }
  TensorList inputs;
  for (const auto& [name, example, dtype] : declared) {
    if (!example) Fail(config.source() + ": the input " + name + R"( needs a "shape" to be drawn)");
    Dims shape = *example;
    shape.insert(0, flags.input.empty() ? kBatchSize : flags.input[0]);
    // Zero is a valid index. A clone is no view, so that a plan shows its shape as given.
    const Tensor x =
        IsFloat(dtype) ? bench::RandomBatch(shape, flags.device).x.To(dtype).Clone() : Zeros(shape, {dtype});
    inputs.push_back(x.SetName(name));
  }
  return inputs;
}

// Labels for scores, or numbers for a single column. A model that ends in its own loss needs none.
Tensor RandomTarget(const TensorSpec& output) {
  Dims shape = output.shape;
  if (shape.empty()) return {};
  if (shape.size() == 1 || shape[1] == 1) return Randn(shape).SetName("y");
  shape.erase(1);
  return RandInt(0, output.shape[1], shape).SetName("y");
}

std::string Draw(const DotFlags& flags) {
  const OnDevice on_device(flags.device);
  const Config config = zoo::Find(flags.model, Config::ParseArgs(flags.args));
  const Module model = config.MakeModel();
  const TensorList inputs = RandomInputs(config, flags);
  const std::vector<TensorSpec> specs(inputs.begin(), inputs.end());
  DotOptions options = flags.options;
  const bool shows_gradients = options.color_by == DotOptions::ColorBy::kGradient;
  model.Train(flags.train || shows_gradients);
  if (flags.summary) return ToString(Summarize(model, specs));

  const Tensor y = flags.train || shows_gradients ? RandomTarget(DryRun(model, specs).back()) : Tensor();
  const auto compute_loss = [&] {
    Tensor output = model.Call(inputs).back();
    if (!y.defined()) return output;
    return IsFloat(y.dtype()) ? MseLoss(output, y) : CrossEntropy(output, y);
  };
  const std::unique_ptr<Optimizer> optimizer = config.MakeOptimizer(model);
  if (shows_gradients) {
    optimizer->Backward(compute_loss());
    options.gradient_sizes = GradientSizes(model);
    optimizer->ClearGrad();
  }

  model.Train(flags.train);
  auto step = Compile([&] {
    if (!flags.train) {
      const NoGrad no_grad;
      TensorList outputs = model.Call(inputs);
      if (outputs.size() == 1) outputs[0].SetName("logits");
      return outputs;
    }
    const Tensor loss = compute_loss().SetName("loss");
    optimizer->Minimize(loss);
    return TensorList{loss};
  });
  step();
  if (options.color_by == DotOptions::ColorBy::kTime) {
    if (options.stage != "compiled") Fail("--color-by time needs --stage compiled");
    options.step_seconds = bench::TimePlanSteps(step, [&] { step(); }, kTimingSeconds);
  }
  return ToDot(step, options);
}

}  // namespace

void AddDotCommand(CLI::App& app) {
  CLI::App* command = app.add_subcommand("dot", "Print a model's graph for Graphviz");
  const auto flags = std::make_shared<DotFlags>();

  command->add_option("MODEL", flags->model, "A model of the zoo, such as cnn, or a configuration file")->required();
  command->add_option("--arg", flags->args, "Sets one of the configuration's arguments")
      ->type_name("K=V")
      ->allow_extra_args(false);
  command->add_flag("--summary", flags->summary, "A table of the layers, in place of the graph");
  command->add_flag("--train", flags->train, "The whole training step with its optimiser, in place of inference");
  command->add_option("--input", flags->input, "The shape of a batch; by default as declared, or 128,1,28,28")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(WholeNumber(1, kLargest));
  AddDotOptions(*command, flags->options);
  AddDeviceOption(*command, flags->device);
  AddThreadsOption(*command);
  command->callback([flags] { std::cout << Draw(*flags); });
}

}  // namespace nnc::cli
