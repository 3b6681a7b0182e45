#include "models/train/train.h"

#include <sys/resource.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "models/io/safetensors.h"
#include "models/layers/containers.h"
#include "models/layers/layers.h"
#include "models/optim/adam.h"
#include "models/optim/sgd.h"
#include "nnc/ops/ops.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc {
namespace {

using test::ErrorOf;
using test::Near;
using testing::HasSubstr;
using End = TrainResult::End;

std::string NewFile(const std::string& name) {
  const std::string path = testing::TempDir() + name;
  std::filesystem::remove(path);
  return path;
}

Dataset Classes(const Examples& train, const Examples& test) {
  return {Frame(train), Frame(test), Schema({.shape = {train.x.size(1)}, .classes = {"a", "b"}})};
}

// Labels that have nothing to do with the inputs.
Dataset Noise(int64_t rows = 37) {
  const OnDevice host(Device::Cpu());
  Seed(1);
  return Classes({Randn({rows, 6}), RandInt(0, 2, {rows})}, {Randn({11, 6}), RandInt(0, 2, {11})});
}

Module Network() {
  Seed(2);
  return Sequential(Linear(16), BatchNorm1d(), Relu, Dropout(0.3), Linear(2));
}

void ExpectSameBits(const TensorMap& got, const TensorMap& want) {
  ASSERT_EQ(got.size(), want.size());
  for (const auto& [name, tensor] : want) EXPECT_TRUE(test::Agree(got.at(name), tensor, 0)) << name;
}

class Resuming : public test::EveryMode {
 protected:
  static TrainOptions Options(int replicas, std::vector<double>& losses) {
    return {.epochs = 4,
            .batch_size = 8,
            .patience = 9,
            .learner = {.replicas = replicas, .seed = 5, .compile = compiled()},
            .resume = true,
            .on_epoch = [&](const EpochReport& r) { losses.insert(losses.end(), {r.loss, r.test_loss.value_or(-1)}); }};
  }
};
NNC_IN_EVERY_MODE(Resuming);

TEST_P(Resuming, F33_AdamGoesOnInANewProcess) {
  const std::string path = NewFile("adam.safetensors");
  const auto two_steps = [&](bool resumes) {
    struct SquaredWeight {
      Tensor operator()(const Tensor& /*x*/) const { return w * w; }
      Parameter w = Ones({});
      NNC_MEMBERS(w)
    };
    const auto adam = [](const Module& model) { return std::make_unique<Adam>(model, AdamOptions{.lr = 0.1}); };
    Learner learner(SquaredWeight(), {{1}}, {.optimizer = adam, .compile = compiled()});
    if (resumes) learner.LoadState(Load(path));
    std::vector<double> weights;
    for (int step = 0; step < 2; ++step) {
      learner.Fit(Ones({1}), {});
      weights.push_back(learner.model().tensor("w").Item());
    }
    Save(learner.State(), path);
    return weights;
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  ASSERT_EXIT(std::_Exit(Near(two_steps(false), {0.9, 0.800412}) ? 0 : 1), testing::ExitedWithCode(0), "");
  EXPECT_TRUE(Near(two_steps(true), {0.701586, 0.603939}));
}

TEST_P(Resuming, F33_ARunStoppedAnywhereEndsAsAnUnbrokenOne) {
  const Dataset data = Noise();
  for (int replicas = 1; replicas <= (device().is_host() ? 2 : 1); ++replicas) {
    std::vector<double> want_losses;
    TrainOptions unbroken = Options(replicas, want_losses);
    unbroken.checkpoint = NewFile("unbroken.safetensors");
    const Module want = Network();
    Train(want, data, unbroken);

    // An epoch has five steps: in the middle of the second, before its test, and one step after it.
    std::vector<double> losses;
    TrainOptions options = Options(replicas, losses);
    options.checkpoint = NewFile("broken.safetensors");
    for (int steps : {7, 3, 1}) {
      options.should_stop = [&] { return --steps == 0; };
      ASSERT_EQ(Train(Network(), data, options).end, End::kStopped);
    }
    options.should_stop = nullptr;
    const Module model = Network();
    ASSERT_EQ(Train(model, data, options).end, End::kAllEpochs);
    EXPECT_EQ(losses, want_losses);
    ExpectSameBits(model.State(), want.State());
    ExpectSameBits(Load(options.checkpoint), Load(unbroken.checkpoint));
  }
}

TEST(Train, WeighsEachExampleAlike) {
  const Examples examples = {FromValues({0, 1, 0, 1, 4, 0}, {3, 2}), FromValues({1, 1, 1}, {3}, {kInt64})};
  const Module model = Linear(2, {.bias = false});
  model.LoadState({{"weight", FromValues({1, 0, 0, 1}, {2, 2})}});
  const auto still = [](const Module& own) { return std::make_unique<Sgd>(own, SgdOptions{.lr = 0}); };
  const EpochReport last =
      Train(model, Classes(examples, examples), {.epochs = 2, .batch_size = 2, .learner = {.optimizer = still}}).kept;
  const double loss = (2 * 0.3132617 + 4.0181499) / 3;
  EXPECT_EQ(last.epoch, 2);
  EXPECT_TRUE(Near({last.loss, last.test_loss.value_or(-1), last.test_accuracy.value_or(-1)}, {loss, loss, 2.0 / 3}));
}

TEST(Train, StopsEarlyAndKeepsTheBestEpoch) {
  const Module model = Network();
  std::vector<double> test_losses;
  std::vector<std::vector<float>> weights;
  const auto note = [&](const EpochReport& report) {
    test_losses.push_back(report.test_loss.value_or(-1));
    weights.push_back(model.tensor("0.weight").ToVector());
  };
  const TrainResult result = Train(model, Noise(), {.epochs = 5000, .patience = 4, .on_epoch = note});
  const int64_t best = std::ranges::min_element(test_losses) - test_losses.begin();
  EXPECT_EQ(result.end, End::kNoProgress);
  EXPECT_EQ(result.kept.epoch, best + 1);
  EXPECT_EQ(test_losses.size(), best + 1 + 4);
  EXPECT_EQ(model.tensor("0.weight").ToVector(), weights[best]);
}

TEST(Train, GivesBatchNormNoSingleRow) {
  for (const auto& [rows, replicas] : {std::pair(17, 1), {19, 2}, {17, 4}}) {
    EXPECT_EQ(
        Train(Network(), Noise(rows), {.epochs = 1, .batch_size = 8, .learner = {.replicas = replicas}}).kept.epoch, 1);
  }
}

TEST(Train, KeepsItsCheckpointWhenItDivergesOrTheDiskIsFull) {
  const Dataset data = Noise();
  TrainOptions options = {.epochs = 1, .checkpoint = NewFile("kept.safetensors"), .resume = true};
  Train(Network(), data, options);
  const TensorMap good = Load(options.checkpoint);

  options.epochs = 2;
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit limit = {};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small = {1000, limit.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = ErrorOf([&] { Train(Network(), data, options); });
  setrlimit(RLIMIT_FSIZE, &limit);
  EXPECT_THAT(error, HasSubstr("kept.safetensors"));
  ExpectSameBits(Load(options.checkpoint), good);

  // In the second the loss is finite, and only its gradient is not.
  for (const bool is_finite : {false, true}) {
    options.learner.loss = [&](const Tensor& out, const Tensor&) { return Sum(Sqrt(0 * out - (is_finite ? 0 : 1))); };
    options.checkpoint_interval = {};
    EXPECT_THAT([&] { Train(Network(), data, options); },
                testing::ThrowsMessage<Diverged>(HasSubstr("nan in epoch 2")));
    ExpectSameBits(Load(options.checkpoint), good);
  }
}

TEST(Train, SavesNoInfiniteWeight) {
  const TrainOptions options = {
      .epochs = 1,
      .batch_size = 8,
      .learner = {.loss = [](const Tensor& out, const Tensor&) { return 1e10 * Sum(out); },
                  .optimizer = [](const Module& own) { return std::make_unique<Sgd>(own, SgdOptions{.lr = 1e35}); }},
      .checkpoint = NewFile("infinite.safetensors"),
      .should_stop = [] { return true; }};
  EXPECT_THAT([&] { Train(Linear(2), Noise(), options); },
              testing::ThrowsMessage<Diverged>(HasSubstr("weight became inf")));
  EXPECT_FALSE(std::filesystem::exists(options.checkpoint));
}

TEST(Train, RefusesACheckpointOfAnotherRun) {
  Dataset data = Noise();
  const TrainOptions first = {.epochs = 2, .checkpoint = NewFile("other.safetensors"), .resume = true};
  Train(Network(), data, first);
  const auto complaint = [&](auto change, const Module& model = Network()) {
    TrainOptions options = first;
    change(options);
    return ErrorOf([&] { Train(model, data, options); });
  };
  EXPECT_THAT(complaint([](TrainOptions& o) { o.resume = false; }), HasSubstr("would be overwritten"));
  EXPECT_THAT(complaint([](TrainOptions& o) { o.batch_size = 5; }), HasSubstr("the batch size is not"));
  EXPECT_THAT(complaint([](TrainOptions& o) { o.learner.seed = 5; }), HasSubstr("the seed is not"));
  EXPECT_THAT(complaint([](TrainOptions& o) { o.epochs = 1; }), HasSubstr("past the end of epoch 1"));
  EXPECT_THAT(complaint([](TrainOptions&) {}, Linear(2)), HasSubstr("other.safetensors: "));
  EXPECT_THAT(complaint([](TrainOptions&) {}, Linear(3)), HasSubstr("gives [2, 3], but the data has 2 classes"));
  data.fingerprint = "other";
  EXPECT_THAT(complaint([](TrainOptions&) {}), HasSubstr("the data is not"));
}

}  // namespace
}  // namespace nnc
