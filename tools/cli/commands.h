// The commands of the nnc program, one file each, and the options that they share.
//
// A command adds itself to `app` with a callback that does its work. To stop, it throws: an Error is bad input, and
// exits with 2; any other exception is a run that failed, and exits with 1. Relative paths are the caller's.

#ifndef TOOLS_CLI_COMMANDS_H_
#define TOOLS_CLI_COMMANDS_H_

#include "nnc/core/device.h"
#include "tools/cli/program.h"

namespace nnc::cli {

void AddBenchCommand(CLI::App& app);
void AddDotCommand(CLI::App& app);
void AddEvalCommand(CLI::App& app);
void AddInfoCommand(CLI::App& app);
void AddMergeCommand(CLI::App& app);
void AddPredictCommand(CLI::App& app);
void AddTrainCommand(CLI::App& app);

// --device, which sets `device`.
void AddDeviceOption(CLI::App& command, Device& device);
// --threads, which calls SetThreadCount.
void AddThreadsOption(CLI::App& command);

}  // namespace nnc::cli

#endif  // TOOLS_CLI_COMMANDS_H_
