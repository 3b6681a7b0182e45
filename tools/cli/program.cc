#include "tools/cli/program.h"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iostream>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "nnc/compiler/compiler.h"
#include "nnc/core/error.h"
#include "tools/cli/printing.h"
#include "viz/dot/options.h"
#include "viz/guard/guard.h"

namespace nnc::cli {
namespace {

constexpr int kBadInput = 2;
constexpr int64_t kLargest = 1 << 30;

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

int RunProgram(const std::string& name, void (*add_commands)(CLI::App&), int argc, char** argv, int failure_code) {
  const auto report = [&](std::string_view message, int exit_code) {
    std::cerr << name << ": " << Escaped(absl::StripPrefix(message, "nnc: ")) << '\n';
    return exit_code;
  };
  CLI::App app("", name);
  try {
    app.require_subcommand(0, 1);
    add_commands(app);
    // So that a limit on file size is an error like a full disk.
    std::signal(SIGXFSZ, SIG_IGN);
    // `bazel run` starts a program in a folder of its own.
    if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY")) std::filesystem::current_path(folder);
    app.parse(argc, argv);
    return 0;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::RuntimeError& verdict) {
    return verdict.get_exit_code();
  } catch (const CLI::ParseError& error) {
    return report(error.what(), kBadInput);
  } catch (const NotFinite& error) {
    return report(error.what(), failure_code);
  } catch (const Error& error) {
    return report(error.cause(), kBadInput);
  } catch (const std::exception& error) {
    return report(error.what(), failure_code);
  }
}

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

void AddDotOptions(CLI::App& command, DotOptions& options) {
  std::vector<std::string> stages = {"written"};
  for (const std::string_view pass : compiler::PassNames()) stages.emplace_back(pass);
  stages.emplace_back("compiled");
  command.add_option("--stage", options.stage, "As written, after one of the compiler's passes, or as it runs")
      ->check(CLI::IsMember(stages))
      ->capture_default_str();
  command.add_option("--depth", options.depth, "Draw scopes this many levels down as one box each")
      ->transform(WholeNumber(0, kLargest));
  CLI::Option* focus = command.add_option("--focus", options.focus, "Draw only this scope, tensor, op or id");
  command.add_option("--radius", options.radius, "How many edges to follow from the focus")
      ->transform(WholeNumber(0, kLargest))
      ->capture_default_str()
      ->needs(focus);
  command.add_flag("!--no-fold-repeats", options.fold_repeats, "Draw each of a run of like scopes");
  command.add_flag("!--no-backward", options.backward, "Leave out the gradients and the update");
  AddChoice(command, "--detail", options.detail, {"brief", "full"}, "Full adds source lines, strides and buffers");
  AddChoice(command, "--color-by", options.color_by, {"op", "memory", "time", "gradient"}, "What the colours show");
  AddChoice(command, "--direction", options.direction, {"down", "right"}, "Which way the data flows");
  AddChoice(command, "--theme", options.theme, {"light", "dark"}, "The colours");
}

}  // namespace nnc::cli
