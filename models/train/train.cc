#include "models/train/train.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <ranges>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/data/loader.h"
#include "models/io/file.h"
#include "models/optim/metrics.h"
#include "models/train/checkpoint.h"
#include "models/train/processes.h"
#include "models/train/state_names.h"
#include "nnc/distributed/communicator.h"
#include "nnc/dynamic/observer.h"
#include "nnc/ops/ops.h"

namespace nnc {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;
using End = TrainResult::End;

// Reading the loss waits for the device, and processes have to confer, so neither is done in every step.
constexpr Seconds kPollInterval{0.1};
// An epoch ends with a checkpoint if the run has worked this many times as long as the last one took to write.
constexpr int kWorkPerSave = 20;

// A sum that is kept on a device.
class Total {
 public:
  explicit Total(Device device) : sum_(Zeros({}, {kFloat64, device})) {}

  void Add(const Tensor& mean, int64_t rows) {
    const NoGrad no_grad;
    add_(sum_, mean, rows);
  }
  double Read() const { return sum_.Item<double>(); }
  void Set(double sum) { sum_.Fill(sum); }

 private:
  static void AddTo(const Tensor& sum, const Tensor& mean, int64_t rows) {
    sum.CopyFrom(sum + mean.Reshape({}).To(kFloat64) * Varying(rows));
  }

  Tensor sum_;
  Compiled<decltype(&AddTo)> add_{AddTo, {}};
};

Learner MakeLearner(const Module& model, const Dataset& data, LearnerOptions options) {
  const Schema& schema = data.schema;
  if (!options.loss) options.loss = [schema](const Tensor& out, const Tensor& y) { return schema.Loss(out, y); };
  if (!options.prepare && schema.kind() != Schema::Kind::kSimple) {
    options.prepare = [schema](const Tensor& x) { return schema.Prepare(x); };
  }
  const Tensor example = data.train.At(0)["x"];
  Dims shape = example.shape();
  shape.insert(0, 2);
  Learner learner(model, {{shape, example.dtype()}}, std::move(options));
  const Dims& output = learner.outputs().front().shape;
  if (schema.outputs() > 0 && output != Dims{2, schema.outputs()}) {
    Fail(absl::StrCat("for a batch of 2 the model gives ", ToString(output), ", but the data has ", schema.outputs(),
                      schema.is_classifier() ? " classes" : " to predict"));
  }
  return learner;
}

Loader MakeLoader(const Frame& frame, const TrainOptions& options, LoaderOptions loader) {
  const Communicator* const processes = options.learner.processes;
  loader.batch_size = options.batch_size;
  loader.seed = options.learner.seed;
  loader.device = Device::Cpu();
  loader.rank = processes != nullptr ? processes->rank() : 0;
  loader.ranks = processes != nullptr ? processes->size() : 1;
  return Loader(frame, loader);
}

// Batch norm cannot train on a single row, so a model with running statistics leaves one out in each epoch.
bool DropsLastRow(const Module& model, int64_t rows, int64_t batch_size) {
  return rows > batch_size && rows % batch_size == 1 && model.State().size() > model.Parameters().size();
}

class Run {
 public:
  Run(const Module& model, const Dataset& data, const TrainOptions& options)
      : data_(data),
        options_(options),
        processes_(options.learner.processes),
        identity_{absl::StrCat(data.fingerprint, "/", data.train.size()), options.batch_size, options.learner.seed},
        learner_(MakeLearner(model, data, options.learner)),
        train_(
            MakeLoader(data.train, options, {.drop_last = DropsLastRow(model, data.train.size(), options.batch_size)})),
        test_(MakeLoader(data.test, options, {.shuffle = false})),
        schedule_(options.schedule(options.epochs * train_.size())),
        loss_(learner_.devices().front()) {
    const std::string own = absl::StrCat(identity_.data, " ", identity_.batch_size, " ", identity_.seed, " ",
                                         options.epochs, " ", options.patience, " ", options.checkpoint.empty());
    if (internal::FromFirst(processes_, own) != own) Fail("the processes do not have the same data and options");
    if (!options.checkpoint.empty()) Resume();
  }

  TrainResult Finish() {
    Tell(options_.on_start, CurrentProgress());
    End end = End::kAllEpochs;
    while (end == End::kAllEpochs && at_.epochs_done < options_.epochs) {
      if (options_.patience > 0 && at_.epochs_done - at_.kept.epoch >= options_.patience) {
        end = End::kNoProgress;
      } else if (!TrainEpoch()) {
        end = End::kStopped;
      }
    }
    Save();
    if (!at_.kept_weights.empty()) learner_.model().LoadState(at_.kept_weights);
    learner_.model().Eval();
    return {end, at_.kept};
  }

 private:
  struct Decision {
    bool stop = false;
    bool save = false;
  };

  template <typename Callback, typename News>
  void Tell(const Callback& callback, const News& news) const {
    const UserCode user_code;
    if (callback && internal::IsFirst(processes_)) callback(news);
  }

  void Resume() {
    const std::string& path = options_.checkpoint;
    if (!options_.resume) {
      const bool exists = internal::IsFirst(processes_) && std::filesystem::exists(path);
      if (exists) io::FailInFile(path, "would be overwritten; resume from it, or choose another file");
      return;
    }
    const std::optional<internal::Checkpoint> checkpoint = LoadCheckpoint(path, identity_, processes_);
    if (!checkpoint) return;
    at_ = checkpoint->position;
    if (at_.batches_done > train_.size()) io::FailInFile(path, "is further into an epoch than this run's are long");
    if (at_.epochs_done + (at_.batches_done > 0 ? 1 : 0) > options_.epochs) {
      io::FailInFile(path, absl::StrCat("is past the end of epoch ", options_.epochs, " already"));
    }
    if (at_.epochs_done > 0 && at_.kept_weights.empty() != (options_.patience == 0)) {
      io::FailInFile(path, "cannot resume with early stopping turned on or off");
    }
    try {
      learner_.LoadState(checkpoint->learner);
    } catch (const Error& error) {
      io::FailInFile(path, error.cause());
    }
    loss_.Set(at_.loss_sum);
  }

  Shares SharesOf(Loader& loader, int64_t epoch, int64_t index) const {
    const Examples own = loader.Batch(epoch, index);
    if (processes_ == nullptr) return learner_.Split({{own.x}, own.y});
    return {Share{{own.x}, own.y}};
  }

  // Returns false if it was stopped.
  bool TrainEpoch() {
    epoch_start_ = Clock::now() - std::chrono::duration_cast<Clock::duration>(Seconds(at_.seconds));
    learner_.model().Train();
    while (at_.batches_done < train_.size()) {
      const Shares shares = SharesOf(train_, at_.epochs_done, at_.batches_done);
      const int64_t step = at_.epochs_done * train_.size() + at_.batches_done;
      const NumberSteps numbered(step);
      learner_.SetLrFactor(schedule_(step));
      loss_.Add(learner_.Fit(shares), train_.BatchSize(at_.batches_done));
      ++at_.batches_done;
      if (--steps_to_poll_ > 0) continue;
      const Decision decision = Poll();
      if (decision.stop) return false;
      if (decision.save) Save();
    }
    EndEpoch();
    if (at_.epochs_done < options_.epochs &&
        Agree({.save = Clock::now() - saved_at_ > kWorkPerSave * save_time_}).save) {
      Save();
    }
    return true;
  }

  // Any process can stop the run, and the first one's clock says when to save and when to confer again.
  Decision Agree(Decision wish, int64_t steps_to_next = 1) {
    const bool leads = internal::IsFirst(processes_);
    std::array<double, 3> votes = {wish.stop ? 1.0 : 0, leads && wish.save ? 1.0 : 0,
                                   leads ? static_cast<double>(steps_to_next) : 0};
    internal::SumOver(processes_, votes);
    steps_to_poll_ = static_cast<int64_t>(votes[2]);
    return {votes[0] > 0, votes[1] > 0};
  }

  Decision Poll() {
    const Clock::time_point now = Clock::now();
    const bool is_due = now - reported_at_ >= kPollInterval;
    if (is_due) {
      Tell(options_.on_progress, CurrentProgress());
      reported_at_ = now;
    }
    if (processes_ != nullptr) {
      const bool is_early = now - polled_at_ < kPollInterval / 2;
      poll_steps_ = std::clamp<int64_t>(is_early ? 2 * poll_steps_ : poll_steps_ / 2, 1, train_.size());
      polled_at_ = now;
    }
    return Agree({options_.should_stop && options_.should_stop(), now - saved_at_ >= options_.checkpoint_interval},
                 poll_steps_);
  }

  double RequireFinite(double value, std::string_view what) const {
    if (!std::isfinite(value)) throw Diverged(absl::StrCat(what, " became ", value, " in epoch ", at_.epochs_done + 1));
    return value;
  }

  Progress CurrentProgress() const {
    const int64_t rows = std::clamp<int64_t>(at_.batches_done * options_.batch_size, 1, data_.train.size());
    return {at_.epochs_done + 1, at_.batches_done, train_.size(),
            RequireFinite(loss_.Read(), "the training loss") / static_cast<double>(rows)};
  }

  void EndEpoch() {
    EpochReport report{.epoch = at_.epochs_done + 1, .loss = CurrentProgress().loss};
    if (data_.test.size() > 0) Test(report);
    report.seconds = Seconds(Clock::now() - epoch_start_).count();
    if (options_.patience == 0 || at_.kept_weights.empty() || report.test_loss < at_.kept.test_loss) {
      at_.kept = report;
      if (options_.patience > 0) at_.kept_weights = internal::Copied(learner_.model().State());
    }
    at_ = {.epochs_done = report.epoch, .kept = at_.kept, .kept_weights = std::move(at_.kept_weights)};
    loss_.Set(0);
    Tell(options_.on_epoch, report);
  }

  // Adds a share's loss, and its accuracy or squared error, to `sums`.
  void Score(const Tensor& output, const Tensor& y, const Tensor& sums) const {
    const Schema& schema = data_.schema;
    const auto add = [&](int place, const Tensor& mean) {
      sums[place].CopyFrom(sums[place] + mean.Reshape({}).To(kFloat64) * y.size(0));
    };
    add(0, options_.learner.loss ? options_.learner.loss(output, y) : schema.Loss(output, y));
    if (schema.outputs() == 0) return;
    add(1, schema.is_classifier() ? Accuracy(output, y) : Mean(Square(schema.Finish(output) - y)));
  }

  void Test(EpochReport& report) {
    const NoGrad no_grad;
    learner_.model().Eval();
    const Device device = learner_.devices().front();
    const Tensor sums = Zeros({2}, {kFloat64, device});
    for (int64_t index = 0; index < test_.size(); ++index) {
      const Shares shares = SharesOf(test_, 0, index);
      const std::vector<TensorList> outputs = learner_.Evaluate(shares);
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (outputs[i].empty()) continue;
        const Tensor output = outputs[i].front().To(device);
        const Tensor y = shares[i].target.To(device);
        options_.learner.compile ? score_(this, output, y, sums) : Score(output, y, sums);
      }
    }
    std::vector<double> totals = sums.ToVector<double>();
    internal::SumOver(processes_, totals);
    const auto rows = static_cast<double>(data_.test.size());
    report.test_loss = RequireFinite(totals[0] / rows, "the test loss");
    if (data_.schema.is_classifier()) {
      report.test_accuracy = totals[1] / rows;
    } else if (data_.schema.outputs() > 0) {
      report.test_rmse = RequireFinite(std::sqrt(totals[1] / rows), "the test error");
    }
  }

  void Save() {
    const Clock::time_point start = Clock::now();
    // A checkpoint of a run that has diverged would replace one from before that.
    at_.loss_sum = RequireFinite(loss_.Read(), "the training loss");
    for (const auto& [name, parameter] : learner_.model().NamedParameters()) {
      // A frozen one may be a mask.
      if (!parameter.requires_grad() || All(IsFinite(parameter)).Item<bool>()) continue;
      RequireFinite(Amax(Abs(parameter.Detach())).Item<double>(), name);
    }
    if (!options_.checkpoint.empty()) {
      if (at_.batches_done > 0) at_.seconds = Seconds(start - epoch_start_).count();
      const internal::Checkpoint checkpoint{at_, learner_.State()};
      if (internal::IsFirst(processes_)) SaveCheckpoint(checkpoint, identity_, options_.checkpoint);
      Tell(options_.on_checkpoint, at_.kept_weights.empty() ? learner_.model().State() : at_.kept_weights);
    }
    saved_at_ = Clock::now();
    save_time_ = saved_at_ - start;
  }

  const Dataset& data_;
  const TrainOptions& options_;
  Communicator* processes_;
  internal::RunIdentity identity_;
  Learner learner_;
  Loader train_;
  Loader test_;
  Schedule schedule_;
  Total loss_;
  Compiled<void (*)(const Run*, const Tensor&, const Tensor&, const Tensor&)> score_{
      [](const Run* run, const Tensor& output, const Tensor& y, const Tensor& sums) { run->Score(output, y, sums); },
      {}};

  internal::Position at_;
  Clock::time_point epoch_start_;
  Clock::time_point reported_at_;
  Clock::time_point polled_at_;
  Clock::time_point saved_at_ = Clock::now();
  Clock::duration save_time_{};
  int64_t poll_steps_ = 1;
  int64_t steps_to_poll_ = 1;
};

}  // namespace

TrainResult Train(const Module& model, const Dataset& data, const TrainOptions& options, Location where) {
  const CallSite site(where);
  try {
    if (options.epochs < 1 || options.batch_size < 1 || options.patience < 0) {
      Fail("train: the epochs and the batch size must be positive, and the patience not negative");
    }
    if (data.train.size() == 0) Fail("train: there is no example to train on");
    if (options.patience > 0 && data.test.size() == 0) Fail("train: early stopping needs examples to test on");
    return Run(model, data, options).Finish();
  } catch (...) {
    // The others would wait for this process until their deadline.
    if (options.learner.processes != nullptr) options.learner.processes->Abort(std::current_exception());
    throw;
  }
}

}  // namespace nnc
