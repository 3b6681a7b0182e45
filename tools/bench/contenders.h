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

struct Peer {
  const char* name;
  const char* environment;  // In third_party. Null for the python3 on the PATH.
  const char* script;       // In tools/bench.
  std::vector<std::string> flags;
};

// Removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// Runs the peer's script on a workload or a trial, and returns what it printed. Compiled code is kept in `cache`.
std::string RunPeer(const Peer& peer, const std::string& workload, const Settings& settings,
                    const TemporaryFolder& cache);

// `nnc bench` itself, which must be the running program.
Contender Nnc(const Settings& settings, bool flush_denormals);

// Each creates its conda-forge environment on first use, and compiles from a cold cache in its first run of a workload.
// All of them flush denormals. On a GPU the peer is the PyTorch of the machine's own python3.
std::vector<Contender> Peers(const Settings& settings);

}  // namespace nnc::bench

#endif  // TOOLS_BENCH_CONTENDERS_H_
