// Runs another program and waits for it. It spawns: a child forked after an OpenMP region hangs in its next one.

#ifndef TOOLS_BENCH_SUBPROCESS_H_
#define TOOLS_BENCH_SUBPROCESS_H_

#include <map>
#include <string>
#include <vector>

namespace nnc::bench {

using Variables = std::map<std::string, std::string>;

// This process's environment.
Variables CurrentVariables();

// Returns what the program wrote to its standard output and error, together. `command` starts with the program's path.
// Unless it exits with 0, throws a std::runtime_error that quotes the end of that output.
std::string OutputOf(std::vector<std::string> command, const Variables& variables = CurrentVariables());

}  // namespace nnc::bench

#endif  // TOOLS_BENCH_SUBPROCESS_H_
