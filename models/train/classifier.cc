#include "models/train/classifier.h"

#include <chrono>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "models/optim/adam.h"
#include "models/optim/metrics.h"
#include "models/optim/schedule.h"
#include "nnc/ops/ops.h"

namespace nnc {
namespace {

using Clock = std::chrono::steady_clock;

// Reading the loss waits for the device, so it is not done in every step.
constexpr std::chrono::milliseconds kProgressInterval(100);

// The mean of a number over examples, added up on the device.
class RunningMean {
 public:
  explicit RunningMean(Device device) : total_(Zeros({}, {kFloat64, device})) {}

  void Add(const Tensor& batch_mean, int64_t examples) {
    const NoGrad no_grad;
    total_ += batch_mean.To(kFloat64) * examples;
    examples_ += examples;
  }

  double Read() const { return total_.Item<double>() / static_cast<double>(examples_); }

  double Take() {
    const double mean = Read();
    total_.Fill(0);
    examples_ = 0;
    return mean;
  }

 private:
  Tensor total_;
  int64_t examples_ = 0;
};

double RequireFinite(double loss, std::string_view part, int epoch) {
  if (!std::isfinite(loss)) throw Diverged(absl::StrCat("the ", part, " loss became ", loss, " in epoch ", epoch));
  return loss;
}

}  // namespace

Normalization Normalization::Of(const Tensor& inputs) {
  // Compiled, so that the inputs are never held as floats.
  const auto [mean, std] = Compile([](const Tensor& x) {
    const Tensor values = x.To(kFloat32);
    return std::pair(Mean(values), Std(values, {}, {.correction = 0}));
  })(inputs);
  return {mean.Item<double>(), std.Item<double>() > 0 ? std.Item<double>() : 1};
}

Tensor Normalization::operator()(const Tensor& x) const { return (x - mean) * (1 / std); }

EpochReport TrainClassifier(const Module& model, const Examples& train, const Examples& test,
                            const TrainOptions& options, Location where) {
  if (options.epochs < 1 || train.size() == 0 || test.size() == 0) {
    throw Error("train: it takes at least one epoch, one example to train on and one to test on", where);
  }
  Loader train_batches(train, {.batch_size = options.batch_size, .seed = options.seed, .device = options.device},
                       where);
  Loader test_batches(test, {.batch_size = options.batch_size, .shuffle = false, .device = options.device}, where);
  model.To(options.device, where);
  AdamW optimizer(model, {.lr = options.lr}, where);
  const Schedule schedule = CosineSchedule(options.epochs * train_batches.size());
  RunningMean loss(options.device);
  RunningMean accuracy(options.device);

  auto train_step = Compile([&](const Examples& batch) {
    const Tensor batch_loss = CrossEntropy(model(options.normalization(batch.x)), batch.y);
    loss.Add(batch_loss, batch.size());
    optimizer.Minimize(batch_loss);
  });
  auto test_step = Compile([&](const Examples& batch) {
    const NoGrad no_grad;
    const Tensor logits = model(options.normalization(batch.x));
    loss.Add(CrossEntropy(logits, batch.y), batch.size());
    accuracy.Add(Accuracy(logits, batch.y), batch.size());
  });

  EpochReport report;
  int64_t steps = 0;
  for (int epoch = 1; epoch <= options.epochs; ++epoch) {
    const Clock::time_point start = Clock::now();
    Clock::time_point next_progress = start;
    Progress progress = {.epoch = epoch, .batches = train_batches.size()};
    model.Train();
    for (const Examples batch : train_batches) {
      optimizer.SetLrFactor(schedule(steps++));
      train_step(batch);
      ++progress.batches_done;
      if (Clock::now() < next_progress) continue;
      progress.loss = RequireFinite(loss.Read(), "training", epoch);
      if (options.on_progress) options.on_progress(progress);
      next_progress = Clock::now() + kProgressInterval;
    }
    report = {.epoch = epoch, .loss = RequireFinite(loss.Take(), "training", epoch)};

    model.Eval();
    for (const Examples batch : test_batches) test_step(batch);
    report.test_loss = RequireFinite(loss.Take(), "test", epoch);
    report.test_accuracy = accuracy.Take();
    report.seconds = std::chrono::duration<double>(Clock::now() - start).count();
    if (options.on_epoch) options.on_epoch(report);
  }
  return report;
}

}  // namespace nnc
