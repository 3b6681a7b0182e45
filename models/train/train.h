// A whole training run: epochs over a data set with a test after each, early stopping, and checkpoints from which it
// resumes bit for bit.
//
//   const nnc::Dataset data = nnc::ReadDataset("houses.csv");
//   const nnc::Module model = nnc::zoo::Mlp({64, data.schema.outputs()});
//   nnc::Train(model, data, {.epochs = 100, .patience = 10, .checkpoint = "houses.ckpt", .resume = true});

#ifndef MODELS_TRAIN_TRAIN_H_
#define MODELS_TRAIN_TRAIN_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>

#include "models/data/dataset.h"
#include "models/optim/schedule.h"
#include "models/train/learner.h"

namespace nnc {

struct Progress {
  int epoch = 1;
  int64_t batches_done = 0;
  int64_t batches = 0;
  double loss = 0;  // The mean over the epoch so far.
};

struct EpochReport {
  int epoch = 0;  // From 1.
  double loss = 0;
  std::optional<double> test_loss;
  std::optional<double> test_accuracy;  // Of a classifier, from 0 to 1.
  std::optional<double> test_rmse;      // Of predicted numbers, in their own units.
  double seconds = 0;                   // For this epoch and its test.
};

struct TrainOptions {
  int epochs = 3;
  int64_t batch_size = 128;  // Over all replicas.
  // If positive, the run ends when so many epochs have not lowered the test loss, and keeps the best one's weights.
  int patience = 0;
  std::function<Schedule(int64_t steps)> schedule = [](int64_t steps) { return CosineSchedule(steps); };
  // Its loss and its preparation default to the schema's. Its seed also orders the examples; Seed() settles the initial
  // weights.
  LearnerOptions learner;

  // A file, written by the first process: at this interval, after an epoch if that costs little, and at the end.
  std::string checkpoint;
  std::chrono::duration<double> checkpoint_interval = std::chrono::minutes(1);
  // Whether to go on from that file if it exists. Otherwise it must not.
  bool resume = false;
  // Asked between steps. The run then writes its checkpoint and returns.
  std::function<bool()> should_stop;

  // Only the first process calls these.
  std::function<void(const Progress&)> on_start;     // With where it starts or resumes.
  std::function<void(const Progress&)> on_progress;  // About ten times a second.
  std::function<void(const EpochReport&)> on_epoch;
  std::function<void(const TensorMap& weights)> on_checkpoint;  // After each, with the weights that are to be kept.
};

struct TrainResult {
  enum class End : uint8_t { kAllEpochs, kNoProgress, kStopped };

  End end = End::kAllEpochs;
  EpochReport kept;  // The epoch whose weights the model has: the last, or with patience the best.
};

// The loss or the weights have become NaN or infinite. Unlike an Error, this is no fault of the input.
class Diverged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Leaves the model in inference mode.
TrainResult Train(const Module& model, const Dataset& data, const TrainOptions& options = {},
                  Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_TRAIN_TRAIN_H_
