// The nnc program: parses the command line, runs one command, and turns a failure into one message and an exit code.

#include <csignal>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iostream>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "nnc/core/error.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/basic_ops.h"
#include "tools/cli/commands.h"
#include "tools/cli/printing.h"

namespace nnc::cli {

CLI::Validator WholeNumber(int64_t low, int64_t high) {
  const auto check = [=](std::string& text) {
    int64_t value = 0;
    if (!absl::SimpleAtoi(text, &value) || value < low || value > high) {
      return absl::StrCat("expected a whole number from ", low, " to ", high, ", not '", text, "'");
    }
    text = absl::StrCat(value);
    return std::string();
  };
  return {check, ""};
}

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

constexpr int kFailed = 1;
constexpr int kBadInput = 2;

int Report(std::string_view message, int exit_code) {
  std::cerr << "nnc: " << Escaped(absl::StripPrefix(message, "nnc: ")) << '\n';
  return exit_code;
}

int Run(int argc, char** argv) {
  CLI::App app("Trains, runs, draws and times neural networks.", "nnc");
  app.require_subcommand(0, 1);
  AddTrainCommand(app);
  AddMergeCommand(app);
  AddEvalCommand(app);
  AddPredictCommand(app);
  AddInfoCommand(app);
  AddDotCommand(app);
  AddBenchCommand(app);

  // So that a limit on file size is an error like a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
  // `bazel run` starts a program in a folder of its own.
  if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY")) std::filesystem::current_path(folder);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  }
  return app.get_subcommands().empty() ? Report("no command given; try `nnc train` or `nnc --help`", kBadInput) : 0;
}

}  // namespace
}  // namespace nnc::cli

int main(int argc, char** argv) {
  using nnc::cli::Report;
  try {
    return nnc::cli::Run(argc, argv);
  } catch (const CLI::ParseError& error) {
    return Report(error.what(), nnc::cli::kBadInput);
  } catch (const nnc::Error& error) {
    return Report(error.cause(), nnc::cli::kBadInput);
  } catch (const std::exception& error) {
    return Report(error.what(), nnc::cli::kFailed);
  }
}
