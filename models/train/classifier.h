// Training an image classifier from start to finish: one compiled step, AdamW on a cosine schedule, and a test after
// each epoch.
//
//   nnc::Mnist data = nnc::FashionMnistSample();
//   nnc::Module model = nnc::zoo::Cnn();
//   nnc::TrainClassifier(model, data.train, data.test, {.epochs = 3, .on_epoch = Print});

#ifndef MODELS_TRAIN_CLASSIFIER_H_
#define MODELS_TRAIN_CLASSIFIER_H_

#include <cstdint>
#include <functional>
#include <stdexcept>

#include "models/data/loader.h"
#include "models/layers/module.h"

namespace nnc {

// What the model sees of an input: (x - mean) / std.
struct Normalization {
  // Over all the elements.
  static Normalization Of(const Tensor& inputs);
  Tensor operator()(const Tensor& x) const;

  double mean = 0;
  double std = 1;
};

struct Progress {
  int epoch = 0;  // From 1.
  int64_t batches_done = 0;
  int64_t batches = 0;
  double loss = 0;  // The mean over the epoch so far.
};

struct EpochReport {
  int epoch = 0;
  double loss = 0;
  double test_loss = 0;
  double test_accuracy = 0;  // From 0 to 1.
  double seconds = 0;        // For this epoch and its test.
};

struct TrainOptions {
  int epochs = 3;
  int64_t batch_size = 128;
  double lr = 1e-3;
  uint64_t seed = 0;  // Of the order of the examples. Seed() settles the initial weights.
  Device device = DefaultDevice();
  Normalization normalization;
  std::function<void(const Progress&)> on_progress;  // About ten times a second.
  std::function<void(const EpochReport&)> on_epoch;
};

// The loss has become NaN or infinite. Unlike an Error, this is no fault of the input.
class Diverged : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Returns the last epoch's report, and leaves the model in inference mode.
EpochReport TrainClassifier(const Module& model, const Examples& train, const Examples& test,
                            const TrainOptions& options = {}, Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_TRAIN_CLASSIFIER_H_
