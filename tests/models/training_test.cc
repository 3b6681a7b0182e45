// Whole training steps: compiled against eager, threads against serial runs, and what may change between calls.

#include <thread>

#include "gmock/gmock.h"
#include "nnc/nnc.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"

namespace nnc {
namespace {

using test::Agree;
using test::ErrorOf;
using test::Exactly;
using testing::HasSubstr;

// A model with random draws, running statistics and a convolution, and data for it.
struct Trainee {
  explicit Trainee(uint64_t seed) {
    Seed(seed);
    x = Randn({6, 3, 8, 8});
    y = RandInt(0, 5, {6});
  }

  Tensor Step() {
    Tensor loss = CrossEntropy(model(x), y);
    optimizer.Minimize(loss);
    return loss;
  }

  // The losses, then every parameter and buffer.
  std::vector<double> Train(const test::Mode& mode, int steps) {
    auto step = test::InMode(mode, [this] { return Step(); });
    std::vector<double> values(steps);
    for (double& loss : values) loss = step().Item<double>();
    for (const auto& [name, tensor] : model.State())
      std::ranges::copy(tensor.ToVector<double>(), std::back_inserter(values));
    return values;
  }

  // A bias before batch norm would have only rounding noise for a gradient, which Adam would blow up.
  Module model = Sequential(Conv2d(8, 3, {.padding = 1, .bias = false}), BatchNorm2d(), Relu, MaxPool2d(2), Flatten(),
                            Dropout(0.3), Linear(5));
  AdamW optimizer = AdamW(model, {.lr = 0.01, .eps = 1e-4});
  Tensor x;
  Tensor y;
};

using Training = test::EveryMode;
NNC_IN_EVERY_MODE(Training);

TEST_P(Training, AgreesWithEagerTrainingOnTheReference) {
  const std::vector<double> got = Trainee(1).Train(GetParam(), 6);
  EXPECT_LT(got[5], got[0]);
  const OnDevice reference(Device::Reference());
  EXPECT_TRUE(test::Near(got, Trainee(1).Train({Device::Reference(), false}, 6)));
}

TEST_P(Training, EightThreadsMatchSerialRuns) {
  constexpr int kThreads = 8;
  const test::Mode mode = GetParam();
  const auto train = [mode](int seed, std::vector<double>& result) {
    const OnDevice on_device(mode.device);
    result = Trainee(seed).Train(mode, 4);
  };
  std::vector<std::vector<double>> together(kThreads);
  {
    std::vector<std::jthread> threads(kThreads);
    for (int i = 0; i < kThreads; ++i) threads[i] = std::jthread(train, i, std::ref(together[i]));
  }
  for (int i = 0; i < kThreads; ++i) {
    std::vector<double> serial;
    train(i, serial);
    EXPECT_EQ(together[i], serial) << "seed " << i;
  }
  EXPECT_NE(together[0], together[1]);
}

TEST_P(Training, FollowsTheMode) {
  const Trainee trainee(2);
  const Module& model = trainee.model;
  auto forward = Step([&] { return model(trainee.x).Detach(); });
  for (int round = 1; round <= 2; ++round) {
    model.Train();
    EXPECT_NE(forward().ToVector(), forward().ToVector());
    model.Eval();
    const std::vector<double> mean = model.tensor("1.running_mean").ToVector<double>();
    EXPECT_EQ(forward().ToVector(), forward().ToVector());
    EXPECT_TRUE(Agree(forward(), model(trainee.x)));
    EXPECT_TRUE(Exactly(model.tensor("1.running_mean"), mean));
    EXPECT_EQ(model.tensor("1.num_batches_tracked").Item<int64_t>(), 2 * round);
  }
}

TEST_P(Training, FollowsFreezing) {
  Trainee trainee(3);
  auto step = Step([&] { trainee.Step(); });
  step();
  const Tensor convolution = trainee.model.tensor("0.weight");
  const Tensor head = trainee.model.tensor("6.weight");
  for (const bool frozen : {true, false, true}) {
    trainee.model.child("0").Freeze(frozen);
    const std::vector<float> convolution_before = convolution.ToVector();
    const std::vector<float> head_before = head.ToVector();
    step();
    EXPECT_EQ(convolution.ToVector() == convolution_before, frozen);
    EXPECT_NE(head.ToVector(), head_before);
  }
  EXPECT_EQ(trainee.optimizer.State().at("0.weight.step").Item<int64_t>(), 2);
  EXPECT_EQ(trainee.optimizer.State().at("6.weight.step").Item<int64_t>(), 4);
}

TEST_P(Training, AFailedCompiledStepChangesNothing) {
  const std::vector<double> unbroken = Trainee(4).Train({device(), true}, 3);
  Trainee trainee(4);
  trainee.Train({device(), true}, 2);
  const Tensor labels = std::exchange(trainee.y, Full({6}, 5, {kInt64}));
  EXPECT_THAT(ErrorOf([&] { trainee.Train({device(), true}, 1); }), HasSubstr("5"));
  trainee.y = labels;
  EXPECT_EQ(trainee.Train({device(), true}, 1), std::vector(unbroken.begin() + 2, unbroken.end()));
}

TEST_P(Training, ResumesFromSavedStateBitForBit) {
  const std::string path = testing::TempDir() + "/resume-";
  Trainee first(5);
  first.Train(GetParam(), 2);
  Save(first.model.State(), path + "model");
  Save(first.optimizer.State(), path + "optimizer");
  Save({{"state", DefaultGenerator().state()}}, path + "random");
  const std::vector<double> unbroken = first.Train(GetParam(), 2);

  Trainee second(5);
  second.model.LoadState(Load(path + "model"));
  second.optimizer.LoadState(Load(path + "optimizer"));
  DefaultGenerator().state().CopyFrom(Load(path + "random").at("state"));
  EXPECT_EQ(second.Train(GetParam(), 2), unbroken);
}

}  // namespace
}  // namespace nnc
