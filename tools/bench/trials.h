// Every trial that `nnc bench` knows.

#ifndef TOOLS_BENCH_TRIALS_H_
#define TOOLS_BENCH_TRIALS_H_

#include <vector>

#include "tools/bench/trial.h"

namespace nnc::bench {

// Loading a checkpoint, and inference on one sample.
std::vector<Trial> DeploymentTrials();
// Training steps on two replicas, against one.
std::vector<Trial> ReplicaTrials();
// Reading tables and images, and augmenting images.
std::vector<Trial> LoadingTrials();

inline std::vector<Trial> AllTrials() {
  std::vector<Trial> all;
  for (const std::vector<Trial>& trials : {DeploymentTrials(), LoadingTrials(), ReplicaTrials()})
    all.insert(all.end(), trials.begin(), trials.end());
  return all;
}

}  // namespace nnc::bench

#endif  // TOOLS_BENCH_TRIALS_H_
