// The nnc program: its commands, and the options that they share.

#include <string>

#include "nnc/core/error.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/basic_ops.h"
#include "tools/cli/commands.h"

namespace nnc::cli {

void AddDeviceOption(CLI::App& command, Device& device) {
  const auto set = [&device](const std::string& name) {
    device = ParseDevice(name);
    Zeros({}, {.device = device});  // Fails now if there is no such device.
  };
  command.add_option_function<std::string>("--device", set, "cpu, cuda, cuda:N, or reference (slow and simple)")
      ->default_str("cpu");
}

void AddThreadsOption(CLI::App& command) {
  command.add_option_function<int>("--threads", SetThreadCount, "CPU threads; by default, all usable cores")
      ->transform(WholeNumber(1, kMaxThreads));
}

namespace {

void AddCommands(CLI::App& app) {
  app.description("Trains, runs, draws and times neural networks.");
  AddTrainCommand(app);
  AddMergeCommand(app);
  AddEvalCommand(app);
  AddPredictCommand(app);
  AddInfoCommand(app);
  AddDotCommand(app);
  AddBenchCommand(app);
  app.callback([&app] {
    if (app.get_subcommands().empty()) Fail("no command given; try `nnc train` or `nnc --help`");
  });
}

}  // namespace
}  // namespace nnc::cli

int main(int argc, char** argv) {
  return nnc::cli::RunProgram("nnc", nnc::cli::AddCommands, argc, argv, /*failure_code=*/1);
}
