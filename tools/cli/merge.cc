// nnc merge: makes one file that runs by itself from a run's configuration and weights.

#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "models/deploy/model_folder.h"
#include "tools/cli/commands.h"
#include "tools/cli/printing.h"

namespace nnc::cli {

void AddMergeCommand(CLI::App& app) {
  struct Flags {
    std::string folder;
    std::string output;
    std::vector<std::string> args;
    bool json = false;
  };
  const auto flags = std::make_shared<Flags>();
  CLI::App& command = *app.add_subcommand("merge", "Merge a configuration and its weights into one model file");
  command.add_option("DIR", flags->folder, "A folder with config.json and model.safetensors, as train leaves it")
      ->required();
  command.add_option("-o,--output", flags->output, "The file to write")->type_name("FILE")->required();
  command.add_option("--arg", flags->args, "Overrides one of the configuration's arguments")
      ->type_name("K=V")
      ->allow_extra_args(false);
  command.add_flag("--json", flags->json, "Print a line of JSON");
  command.callback([flags] {
    MergeModelFolder(flags->folder, flags->output, Config::ParseArgs(flags->args));
    std::cout << (flags->json ? "{\"file\": " + JsonText(flags->output) + "}" : "Saved " + Printable(flags->output))
              << '\n';
    FinishOutput();
  });
}

}  // namespace nnc::cli
