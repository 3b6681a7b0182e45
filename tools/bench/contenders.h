// The programs that a comparison times: nnc, and each peer in each configuration that might be its fastest.

#ifndef TOOLS_BENCH_CONTENDERS_H_
#define TOOLS_BENCH_CONTENDERS_H_

#include <functional>
#include <string>
#include <vector>

#include "tools/bench/measurement.h"

namespace nnc::bench {

struct Contender {
  std::string name;
  // Times a workload in a new process. Throws a std::exception that says why it could not.
  std::function<Measurement(const std::string& workload)> run;
};

// `nnc bench` itself, which must be the running program.
Contender Nnc(const Settings& settings, bool flush_denormals);

// Each creates its conda-forge environment on first use, and compiles from a cold cache in its first run of a workload.
// All of them flush denormals. On a GPU the peer is the PyTorch of the machine's own python3.
std::vector<Contender> Peers(const Settings& settings);

}  // namespace nnc::bench

#endif  // TOOLS_BENCH_CONTENDERS_H_
