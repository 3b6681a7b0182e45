// The file from which a run resumes. docs/formats.md describes it.

#ifndef MODELS_TRAIN_CHECKPOINT_H_
#define MODELS_TRAIN_CHECKPOINT_H_

#include <cstdint>
#include <optional>
#include <string>

#include "models/io/json.h"
#include "models/train/train.h"

namespace nnc::internal {

// What settles a run's batches. A checkpoint only fits a run with the same.
struct RunIdentity {
  std::string data;
  int64_t batch_size = 0;
  uint64_t seed = 0;
};

// How far a run has come.
struct Position {
  int epochs_done = 0;
  // These three are of the epoch under way.
  int64_t batches_done = 0;
  double loss_sum = 0;
  double seconds = 0;

  EpochReport kept;
  TensorMap kept_weights;  // Empty unless the run stops early.
};

struct Checkpoint {
  Position position;
  TensorMap learner;
};

void SaveCheckpoint(const Checkpoint& checkpoint, const RunIdentity& run, const std::string& path);
// The first process reads it for all. Nothing if there is no such file.
std::optional<Checkpoint> LoadCheckpoint(const std::string& path, const RunIdentity& run, Communicator* processes);

}  // namespace nnc::internal

#endif  // MODELS_TRAIN_CHECKPOINT_H_
