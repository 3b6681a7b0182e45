// What the command lines of nnc and nnc-view have in common.

#ifndef TOOLS_CLI_PROGRAM_H_
#define TOOLS_CLI_PROGRAM_H_

#include <cstdint>
#include <string>

#include "CLI/CLI.hpp"

namespace nnc {
struct DotOptions;
}  // namespace nnc

namespace nnc::cli {

// Parses the command line, which runs a command's callback in the caller's working directory, and turns a failure into
// one message and an exit code: 2 for an Error or a bad flag, and otherwise `failure_code`. A CLI::RuntimeError exits
// with its own code, and no message.
int RunProgram(const std::string& name, void (*add_commands)(CLI::App&), int argc, char** argv, int failure_code);

// For an option's transform(). By itself, CLI11 would read 010 as 8.
CLI::Validator WholeNumber(int64_t low, int64_t high);

// --stage, --depth and the rest.
void AddDotOptions(CLI::App& command, DotOptions& options);

}  // namespace nnc::cli

#endif  // TOOLS_CLI_PROGRAM_H_
