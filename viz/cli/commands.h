// The commands of the nnc-view program. Each adds itself to `app` with a callback that does its work.

#ifndef VIZ_CLI_COMMANDS_H_
#define VIZ_CLI_COMMANDS_H_

#include "tools/cli/program.h"

namespace nnc::cli {

inline constexpr const char* kRunHelp =
    "A socket, a recording, a failure file or a merged model; by default, the only live run";

// record, dot, report, diff and replay.
void AddHeadlessCommands(CLI::App& app);

// The window, which opens if no command is given, and screenshot.
void AddWindowCommands(CLI::App& app);

// Ends the command with exit code 1, once what it has printed is out.
void ExitIfFound(bool found);

}  // namespace nnc::cli

#endif  // VIZ_CLI_COMMANDS_H_
