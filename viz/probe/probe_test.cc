#include "viz/probe/probe.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <set>
#include <thread>

#include "gmock/gmock.h"
#include "models/layers/containers.h"
#include "models/layers/layers.h"
#include "models/optim/adam.h"
#include "models/train/learner.h"
#include "nnc/ops/ops.h"
#include "tests/support/compare.h"
#include "tests/support/every_mode.h"
#include "viz/probe/test_viewer.h"
#include "viz/record/recording.h"

namespace nnc::probe {
namespace {

namespace fs = std::filesystem;
using record::Control;
using record::Origin;
using record::Watch;
using State = record::Status::State;
using ::testing::HasSubstr;

// In a new folder.
fs::path NewPath(const std::string& name) {
  std::string folder = ::testing::TempDir() + "probe.XXXXXX";
  return fs::path(mkdtemp(folder.data())) / name;
}

ProbeOptions Private(ProbeOptions options = {}) {
  options.socket = NewPath("run.sock");
  if (options.guard) options.guard->folder = options.socket.parent_path();
  return options;
}

template <typename T>
std::vector<T> AllIn(const fs::path& file) {
  const record::Recording recording(file);
  std::vector<T> all;
  for (const record::Entry& entry : recording.entries<T>()) all.push_back(recording.Read<T>(entry));
  return all;
}

Tensor TensorOf(const record::Elements& elements) {
  return FromBytes(std::as_bytes(std::span(elements.bytes)), {elements.window.rows, elements.window.columns},
                   {kFloat32, Device::Cpu()});
}

Watch WatchOf(const std::string& path, int64_t size = 64) {
  return {.paths = {path}, .views = {{path, {.row_axis = 0, .column_axis = 1, .rows = size, .columns = size}}}};
}

// A small model and its data. In a compiled step "1/mul" is fused away, and the loss is not returned.
class Trainer {
 public:
  explicit Trainer(bool compiles = true) : compiles_(compiles) {}

  void Step(int count = 1) {
    for (int i = 0; i < count; ++i) compiles_ ? compiled_() : Body();
  }
  Tensor Tripled() const { return (3 * model.child("0")(x).Detach()).To(Device::Cpu()); }
  std::map<std::string, std::vector<double>> Numbers() {
    std::map<std::string, std::vector<double>> numbers = {{"losses", {losses.Item<double>()}}};
    for (const TensorMap& state : {model.State(), optimizer.State()}) {
      for (const auto& [name, tensor] : state) numbers[name] = tensor.ToVector<double>();
    }
    return numbers;
  }

  Tensor x = (Seed(1), Randn({8, 6}));
  Tensor y = RandInt(0, 3, {8});
  Tensor losses = Zeros({}, {kFloat64});
  Module model = Sequential(Linear(16), [](const Tensor& h) { return Relu(h * 3 + 0.5); }, Dropout(0.25), Linear(3));
  AdamW optimizer{model, {.lr = 0.01}};

 private:
  void Body() {
    const Tensor loss = CrossEntropy(model(x), y);
    optimizer.Minimize(loss);
    const NoGrad no_grad;
    losses += loss.To(kFloat64);
  }

  bool compiles_;
  Compiled<std::function<void()>> compiled_{[this] { Body(); }, {}};
};

using Probing = test::EveryMode;
INSTANTIATE_TEST_SUITE_P(, Probing,
                         ::testing::Values(test::Mode{Device::Cpu(), true}, test::Mode{Device::Cpu(), false},
                                           test::Mode{Device::Cuda(), true}, test::Mode{Device::Cuda(), false}),
                         ::testing::PrintToStringParamName());

TEST_P(Probing, V01ALateViewerSeesTheCurveAndAFusedValue) {
  const Probe probe(Private({.name = "late"}));
  Trainer trainer(compiled());
  trainer.Step(500);
  TestViewer viewer(probe.socket());
  EXPECT_EQ(viewer.Next<record::RunInfo>().name, "late");
  EXPECT_EQ(viewer.Next(State::kRunning).step, 500);
  const record::Program program = viewer.Next<record::Program>();
  EXPECT_EQ(program.plan.has_value(), compiled());

  viewer.Send(WatchOf("1/mul"));
  const Tensor want = trainer.Tripled();
  trainer.Step();
  const record::Elements elements = viewer.Next<record::Elements>();
  EXPECT_EQ(elements.step, 500);
  EXPECT_EQ(elements.origin, Origin::kRecomputed);
  EXPECT_TRUE(test::Agree(TensorOf(elements), want));
  const record::Samples samples = viewer.Next<record::Samples>();
  const auto sample = std::ranges::find(samples.samples, elements.value, &record::Sample::value);
  ASSERT_NE(sample, samples.samples.end());
  EXPECT_EQ(sample->histogram.size(), 64);
  EXPECT_NEAR(sample->statistics.mean, Mean(want).Item(), 1e-5);

  const std::vector<record::Progress> curve = viewer.All<record::Progress>();
  ASSERT_GE(curve.size(), 500);
  double sum = 0;
  for (int step = 0; step < 500; ++step) sum += curve[step].loss.value();
  Trainer twin(compiled());
  twin.Step(500);
  EXPECT_EQ(sum, twin.losses.Item<double>());
}

TEST_P(Probing, V02WatchingChangesNothing) {
  Trainer unwatched(compiled());
  unwatched.Step(200);

  std::mt19937 random(7);
  std::optional<TestViewer> viewer;
  std::vector<std::string> paths;
  const auto watch = [&] {
    Watch wanted = WatchOf(paths[random() % paths.size()]);
    for (int i = 0; i < 4; ++i) wanted.paths.push_back(paths[random() % paths.size()]);
    wanted.every_step = random() % 4 == 0;
    viewer->Send(wanted);
  };
  int pauses = 0;
  int askings = 0;
  const auto during_pause = [&] {
    if (++askings % 3 != 0) {
      watch();
    } else {
      ++pauses;
      viewer->Send(random() % 2 == 0 ? Control::kResume : Control::kRunOneStep);
    }
    return false;
  };
  const Probe probe(Private({.should_resume = during_pause}));
  Trainer watched(compiled());
  for (int step = 0; step < 200; ++step) {
    watched.Step();
    const int action = static_cast<int>(random() % 12);
    if (!viewer && action < 3) {
      paths = record::Paths(viewer.emplace(probe.socket()).Next<record::Program>().graph).values;
    } else if (viewer && action == 0) {
      viewer->Send(Control::kResume);
      viewer.reset();
    } else if (viewer && action == 1) {
      viewer->Send(Control::kPause);
    } else if (viewer && action < 5) {
      watch();
    }
  }
  EXPECT_GT(pauses, 3);
  EXPECT_EQ(watched.Numbers(), unwatched.Numbers());
}

TEST_P(Probing, V05APausedRunAnswersStepsAndOutlivesItsViewer) {
  const Probe probe(Private());
  Trainer trainer(compiled());
  trainer.Step(3);
  const Tensor want = trainer.Tripled();
  auto viewer = std::make_unique<TestViewer>(probe.socket());
  viewer->Send(Control::kPause);
  const std::jthread user([&] {
    EXPECT_EQ(viewer->Next(State::kPaused).step, 3);
    viewer->Send(WatchOf("1/mul"));
    const record::Elements elements = viewer->Next<record::Elements>();
    EXPECT_EQ(elements.step, 3);
    EXPECT_TRUE(test::Agree(TensorOf(elements), want));
    viewer->Send(Control::kRunOneStep);
    EXPECT_EQ(viewer->Next(State::kPaused).step, 4);
    viewer.reset();
  });
  trainer.Step(5);
  EXPECT_EQ(TestViewer(probe.socket()).Next(State::kRunning).step, 8);
}

TEST_P(Probing, RecordsHealthAndTimes) {
  const fs::path file = NewPath("run.nncr");
  const Tensor x = FromValues({1, 2, 3, 4}, {2, 2});
  const Tensor weight = FromValues({1, -1, 1, -1}, {2, 2}).SetName("weight").RequireGrad();
  const Tensor detached = FromValues({2}, {}).SetName("detached").RequireGrad();
  {
    const Probe probe(Private({.record = file, .watch = {"relu"}, .sample_every = 2}));
    AdamW optimizer({weight, detached}, {.lr = 0.125, .weight_decay = 0});
    auto step = Step([&] { optimizer.Minimize(Sum(Relu(Matmul(x, weight))) + (detached * 2).Detach()); });
    for (int i = 0; i < 3; ++i) step();
  }
  EXPECT_TRUE(record::Recording(file).is_complete());
  EXPECT_EQ(record::Recording(file).info().device, ToString(device()));
  EXPECT_EQ(AllIn<record::Status>(file).back().state, State::kFinished);
  EXPECT_EQ(AllIn<record::Progress>(file).at(0).loss, 14);
  EXPECT_EQ(AllIn<record::Explanation>(file).size(), compiled() ? 1 : 0);
  ASSERT_EQ(AllIn<record::Health>(file).size(), 2);
  record::Health health = AllIn<record::Health>(file)[0];
  std::ranges::sort(health.parameters, {}, &record::Health::Parameter::weight_rms);
  ASSERT_EQ(health.parameters.size(), 2);
  EXPECT_DOUBLE_EQ(health.parameters[0].weight_rms, 1);
  EXPECT_DOUBLE_EQ(health.parameters[0].gradient_rms.value(), std::sqrt((16 + 36) / 4.0));
  EXPECT_NEAR(health.parameters[0].update_rms, 0.125 / std::sqrt(2), 1e-6);
  EXPECT_EQ(health.parameters[1].gradient_rms, std::nullopt);
  EXPECT_EQ(health.parameters[1].update_rms, 0);
  ASSERT_EQ(health.activations.size(), 1);
  EXPECT_EQ(health.activations[0].units, 2);
  EXPECT_EQ(health.activations[0].dead, 1);

  const record::Program program = record::Recording(file).ReadProgram(health.program);
  const record::Timeline timeline = AllIn<record::Timeline>(file).at(0);
  int covered = 0;
  double end = 0;
  for (const record::Timeline::Span& span : timeline.spans) {
    covered += span.kernel != record::kNone ? 1 : span.op_count;
    EXPECT_GE(span.start, std::exchange(end, span.start + span.seconds) - 1e-9);
  }
  EXPECT_EQ(covered, compiled() ? program.plan->kernels.size() : program.graph.ops.size());
}

TEST_P(Probing, AFailureReachesViewersAndTheRecordingBeforeItIsThrown) {
  const fs::path file = NewPath("run.nncr");
  const Probe probe(Private({.record = file, .sample_every = 1}));
  TestViewer viewer(probe.socket());
  Trainer trainer(compiled());
  trainer.Step(2);
  trainer.x[1][2].Fill(test::kNan);
  EXPECT_THAT(test::ErrorOf([&] { trainer.Step(); }), HasSubstr("step 2"));
  EXPECT_EQ(viewer.Next<record::Problem>().step, 2);
  viewer.Next(State::kFailed);
  EXPECT_EQ(AllIn<record::Problem>(file).size(), 1);
  EXPECT_EQ(TestViewer(probe.socket()).Next<record::Problem>().index, (Dims{1, 2}));
  if (compiled()) {
    EXPECT_EQ(viewer.All<record::Program>().size(), 1);
  }
}

TEST_P(Probing, ReadingTheLossLetsAGpuRunBehindAndHidesNoError) {
  if (device().is_host() || !compiled()) GTEST_SKIP() << "only a compiled step on a GPU reports its errors late";
  const Probe probe(Private());
  Trainer trainer;
  trainer.Step(2);
  trainer.y[0].Fill(99);
  EXPECT_NO_THROW(trainer.Step(3));
  const TestViewer viewer(probe.socket());
  EXPECT_THROW(trainer.Step(), Error);
}

TEST(Probe, V05AFrozenViewerCostsOnlySamples) {
  std::optional<Probe> probe(Private());
  const Tensor weight = Randn({1024, 1024}).SetName("weight").RequireGrad();
  AdamW optimizer({weight});
  auto step = Compile([&] { optimizer.Minimize(Sum(weight[0])); });
  TestViewer frozen(probe->socket());
  Watch watch = WatchOf("weight", 1024);
  watch.every_step = true;
  frozen.Send(watch);
  for (int i = 0; i < 20; ++i) step();
  TestViewer(probe->socket()).Next<record::Status>([](const record::Status& status) { return status.dropped > 0; });

  // What is left of its queue still makes sense, and is no more than it may hold.
  frozen.Next<record::Progress>([](const record::Progress& progress) { return progress.step == 19; });
  EXPECT_LE(frozen.All<record::Elements>().size() * (4 << 20), 64'000'000);
  for (int i = 0; i < 3; ++i) step();
  probe.reset();
}

TEST(Probe, V13IsOwnerOnlyOpensNoPortAndReplacesAStaleSocket) {
  const ProbeOptions options = Private({.record = NewPath("run.nncr")});
  if (const pid_t child = fork(); child == 0) {
    const record::Listener left_behind(options.socket);
    _exit(0);
  } else {
    waitpid(child, nullptr, 0);
  }
  ASSERT_TRUE(is_socket(options.socket));
  const auto networked = [] {
    int count = 0;
    for (int descriptor = 0; descriptor < 1024; ++descriptor) {
      int domain = AF_UNIX;
      socklen_t size = sizeof domain;
      getsockopt(descriptor, SOL_SOCKET, SO_DOMAIN, &domain, &size);
      count += domain != AF_UNIX;
    }
    return count;
  };
  const int before = networked();
  {
    const Probe probe(options);
    Trainer().Step();
    EXPECT_EQ(TestViewer(probe.socket()).Next<record::RunInfo>().process, getpid());
    EXPECT_EQ(networked(), before);
    for (const fs::path& path : {options.socket, options.record}) {
      EXPECT_EQ(status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
    }
    EXPECT_THAT(test::ErrorOf([] { const Probe second; }), HasSubstr("already has one"));
  }
  EXPECT_FALSE(exists(options.socket));
  EXPECT_THAT(test::ErrorOf([&] { const Probe again(options); }), HasSubstr("run.nncr"));
  EXPECT_EQ(AllIn<record::Progress>(options.record).size(), 1);
}

TEST(Probe, V16AWatchFollowsAGraphThatChanges) {
  const Probe probe(Private());
  const Tensor weight = Ones({2, 2}).RequireGrad();
  AdamW optimizer({weight}, {.lr = 0});
  TestViewer viewer(probe.socket());
  Watch watch = WatchOf("last/neg");
  watch.every_step = true;
  viewer.Send(watch);
  std::set<int> programs;
  for (int length = 1; length <= 30; ++length) {
    Tensor h = weight;
    for (int i = 0; i < length; ++i) h = h + 1;
    const Scope scope("last");
    optimizer.Minimize(Sum(-h));
    const record::Elements elements = viewer.Next<record::Elements>();
    EXPECT_TRUE(test::Agree(TensorOf(elements), Full({2, 2}, -1 - length)));
    programs.insert(elements.program);
  }
  EXPECT_EQ(programs.size(), 30);
  TestViewer late(probe.socket());
  late.Next<record::Progress>([](const record::Progress& progress) { return progress.step == 29; });
  EXPECT_LE(late.All<record::Program>().size(), 10);
  EXPECT_EQ(late.All<record::Progress>().size(), 30);
}

TEST(Probe, ShowsEvaluationOnlyInAProgramThatNeverTrains) {
  for (const bool trains : {false, true}) {
    const fs::path file = NewPath("run.nncr");
    {
      const Probe probe({.attachable = false, .record = file, .sample_every = 1});
      EXPECT_TRUE(probe.socket().empty());
      Trainer trainer;
      auto evaluate = Compile([&] { return Tanh(trainer.x); });
      for (int i = 0; i < 3; ++i) {
        evaluate();
        if (trains && i > 0) trainer.Step();
      }
    }
    ASSERT_EQ(AllIn<record::Program>(file).size(), 1);
    EXPECT_EQ(AllIn<record::Program>(file)[0].graph.ops.size() > 1, trains);
    EXPECT_EQ(AllIn<record::Progress>(file).back().step, trains ? 1 : 2);
    EXPECT_EQ(AllIn<record::Samples>(file).size(), trains ? 2 : 3);
  }
}

TEST_P(Probing, ARecordingEndsWithTheLastStepAndShowsNoChangingNumberAsAConstant) {
  const fs::path file = NewPath("run.nncr");
  {
    const Probe probe(Private({.record = file}));
    const Tensor weight = Ones({}).RequireGrad();
    AdamW optimizer({weight}, {.lr = 0});
    auto step = Step([&](double shift) { optimizer.Minimize(weight * 0.25 + shift); });
    for (int i = 0; i < 40; ++i) step(100 + i);
    probe.MarkStopped();
  }
  EXPECT_EQ(AllIn<record::Status>(file).back().state, State::kStopped);
  const record::Progress last = AllIn<record::Progress>(file).back();
  EXPECT_EQ(last.step, 39);
  EXPECT_EQ(last.loss, 139.25);
  std::set<double> constants;
  for (const record::Value& value : record::Recording(file).ReadProgram(last.program).graph.values) {
    if (value.kind == record::Value::Kind::kConstant) constants.insert(value.number.AsDouble());
  }
  EXPECT_TRUE(constants.contains(0.25));
  EXPECT_EQ(constants.lower_bound(100), constants.end());
}

TEST(Probe, AFullDiskStopsOnlyTheRecording) {
  const fs::path file = NewPath("run.nncr");
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{100'000, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  {
    const Probe probe(Private({.record = file, .sample_every = 1}));
    Trainer().Step(100);
    EXPECT_EQ(TestViewer(probe.socket()).Next(State::kRunning).step, 100);
  }
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_FALSE(record::Recording(file).is_complete());
  EXPECT_FALSE(AllIn<record::Health>(file).empty());
}

TEST(Probe, SendsExplanationsAndSourceAndCutsWindowsToFit) {
  const Probe probe(Private());
  Trainer trainer;
  trainer.Step();
  TestViewer viewer(probe.socket());
  const record::Program program = viewer.Next<record::Program>();
  EXPECT_EQ(viewer.Next<record::Explanation>().listings.size(), program.plan->kernels.size());
  const int last = static_cast<int>(program.plan->kernels.size()) - 1;
  viewer.Send(record::WantSource{program.id + 1, 0});
  viewer.Send(record::WantSource{program.id, last});
  EXPECT_THAT(viewer.Next<record::GeneratedSource>().text, HasSubstr("define"));

  const record::Window window{
      .row_axis = 1, .column_axis = 0, .plane_axis = 5, .first = {6, 99, 1}, .rows = 9, .columns = 9};
  viewer.Send(Watch{.paths = {"no such value"}, .views = {{"1/mul", window}}});
  const Tensor want = trainer.Tripled();
  trainer.Step();
  const record::Elements elements = viewer.Next<record::Elements>();
  EXPECT_EQ(elements.window.first, (Dims{6, 15}));
  EXPECT_TRUE(test::Agree(TensorOf(elements), want.Narrow(0, 6, 2).Narrow(1, 15, 1).Transpose()));
}

TEST(Probe, V02ReplicasStayTheSameAndAPauseKeepsTheirDeadline) {
  const auto train = [](const std::function<void()>& between) {
    Trainer parts;
    Learner learner(parts.model, {{{8, 6}}}, {.loss = CrossEntropyLoss(), .replicas = 2});
    for (int step = 0; step < 6; ++step) {
      learner.Fit(parts.x, parts.y);
      if (step == 1) between();
    }
    return learner.model(1).tensor("0.weight").ToVector();
  };
  const std::vector<float> unwatched = train([] {});
  std::optional<Probe> probe(Private({.sample_every = 1, .longest_collective_pause = std::chrono::milliseconds(30)}));
  TestViewer viewer(probe->socket());
  const auto pause = [&] {
    viewer.Send(Watch{.paths = record::Paths(viewer.Next<record::Program>().graph).values});
    viewer.Send(Control::kPause);
  };
  EXPECT_EQ(train(pause), unwatched);
  viewer.Next<record::Progress>([](const record::Progress& progress) { return progress.step == 5; });
  EXPECT_EQ(viewer.All<record::Progress>().size(), 6);
  EXPECT_GE(std::ranges::count(viewer.All<record::Status>(), State::kPaused, &record::Status::state), 1);
}

}  // namespace
}  // namespace nnc::probe
