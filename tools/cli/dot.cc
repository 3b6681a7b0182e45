// nnc dot: prints the graph of a zoo model's inference or training step.

#include "viz/dot/dot.h"

#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "models/optim/adam.h"
#include "models/zoo/zoo.h"
#include "nnc/compiler/compiler.h"
#include "nnc/ops/loss.h"
#include "tools/bench/workloads.h"
#include "tools/cli/commands.h"

namespace nnc::cli {
namespace {

constexpr int64_t kLargest = 1 << 30;
constexpr double kTimingSeconds = 0.5;

struct DotFlags {
  std::string model;
  std::vector<int64_t> input = {128, 1, 28, 28};
  Device device;
  bool train = false;
  DotOptions options;
};

std::string Draw(const DotFlags& flags) {
  const OnDevice on_device(flags.device);
  const Module model = zoo::Make(flags.model);
  const bench::RandomBatch batch(Dims(flags.input), flags.device);
  const Tensor x = batch.x.Clone().SetName("x");  // No view, so that a plan shows its shape as given.
  DotOptions options = flags.options;
  AdamW optimizer(model);
  if (options.color_by == DotOptions::ColorBy::kGradient) {
    optimizer.Backward(CrossEntropy(model(x), batch.y));
    options.gradient_sizes = GradientSizes(model);
    optimizer.ClearGrad();
  }

  model.Train(flags.train);
  auto step = Compile([&] {
    if (!flags.train) {
      const NoGrad no_grad;
      return model(x).SetName("logits");
    }
    Tensor loss = CrossEntropy(model(x), batch.y).SetName("loss");
    optimizer.Minimize(loss);
    return loss;
  });
  step();
  if (options.color_by == DotOptions::ColorBy::kTime) {
    if (options.stage != "compiled") Fail("--color-by time needs --stage compiled");
    options.step_seconds = bench::TimePlanSteps(step, [&] { step(); }, kTimingSeconds);
  }
  return ToDot(step, options);
}

// The names stand in the order of the enumerators, and the first is the default.
template <typename Enum>
void AddChoice(CLI::App& command, const std::string& flag, Enum& choice, const std::vector<std::string>& names,
               const std::string& help) {
  const auto set = [&choice, names](const std::string& name) {
    choice = static_cast<Enum>(std::ranges::find(names, name) - names.begin());
  };
  command.add_option_function<std::string>(flag, set, help)->check(CLI::IsMember(names))->default_str(names.front());
}

}  // namespace

void AddDotCommand(CLI::App& app) {
  CLI::App* command = app.add_subcommand("dot", "Print a model's graph for Graphviz");
  const auto flags = std::make_shared<DotFlags>();
  DotOptions& options = flags->options;
  std::vector<std::string> stages = {"written"};
  for (const std::string_view pass : compiler::PassNames()) stages.emplace_back(pass);
  stages.emplace_back("compiled");

  command->add_option("MODEL", flags->model, "A model of the zoo, such as cnn")->required();
  command->add_flag("--train", flags->train, "The whole training step with AdamW, in place of inference");
  command->add_option("--input", flags->input, "The shape of a batch")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->transform(WholeNumber(1, kLargest))
      ->default_str("128,1,28,28");
  command->add_option("--stage", options.stage, "As written, after one of the compiler's passes, or as it runs")
      ->check(CLI::IsMember(stages))
      ->capture_default_str();
  command->add_option("--depth", options.depth, "Draw scopes this many levels down as one box each")
      ->transform(WholeNumber(0, kLargest));
  CLI::Option* focus = command->add_option("--focus", options.focus, "Draw only this scope, tensor, op or id");
  command->add_option("--radius", options.radius, "How many edges to follow from the focus")
      ->transform(WholeNumber(0, kLargest))
      ->capture_default_str()
      ->needs(focus);
  command->add_flag("!--no-fold-repeats", options.fold_repeats, "Draw each of a run of like scopes");
  command->add_flag("!--no-backward", options.backward, "Leave out the gradients and the update");
  AddChoice(*command, "--detail", options.detail, {"brief", "full"}, "Full adds source lines, strides and buffers");
  AddChoice(*command, "--color-by", options.color_by, {"op", "memory", "time", "gradient"},
            "Time and gradient are measured on random data");
  AddChoice(*command, "--direction", options.direction, {"down", "right"}, "Which way the data flows");
  AddChoice(*command, "--theme", options.theme, {"light", "dark"}, "The colours");
  AddDeviceOption(*command, flags->device);
  AddThreadsOption(*command);
  command->callback([flags] { std::cout << Draw(*flags); });
}

}  // namespace nnc::cli
