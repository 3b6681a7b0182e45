// The nnc program: its commands, and the options that they share.

#include <string>

#include "nnc/core/error.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/basic_ops.h"
#include "tools/cli/commands.h"
<<<<<<< HEAD
=======
#include "tools/cli/printing.h"
#include "viz/guard/guard.h"
    >>>>>>> 6aa5025 (wip)

    namespace nnc::cli {

  void AddDeviceOption(CLI::App & command, Device & device) {
    const auto set = [&device](const std::string& name) {
      device = ParseDevice(name);
      Zeros({}, {.device = device});  // Fails now if there is no such device.
    };
    command.add_option_function<std::string>("--device", set, "cpu, cuda, cuda:N, or reference (slow and simple)")
        ->default_str("cpu");
  }

  void AddThreadsOption(CLI::App & command) {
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
<<<<<<< HEAD
  return nnc::cli::RunProgram("nnc", nnc::cli::AddCommands, argc, argv, /*failure_code=*/1);
=======
  using nnc::cli::Report;
  try {
    return nnc::cli::Run(argc, argv);
  } catch (const CLI::ParseError& error) {
    return Report(error.what(), nnc::cli::kBadInput);
  } catch (const nnc::NotFinite& error) {
    return Report(error.what(), nnc::cli::kFailed);
  } catch (const nnc::Error& error) {
    return Report(error.cause(), nnc::cli::kBadInput);
  } catch (const std::exception& error) {
    return Report(error.what(), nnc::cli::kFailed);
  }
>>>>>>> 6aa5025 (wip)
}
