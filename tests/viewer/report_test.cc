// What the panels and reports find in real runs, by way of the real probe.

#include "viz/cli/report.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "models/deploy/exported_model.h"
#include "models/io/file.h"
#include "nnc/nnc.h"
#include "nnc/runtime/plan.h"
#include "viz/analysis/fate.h"
#include "viz/analysis/memory.h"
#include "viz/analysis/open.h"
#include "viz/analysis/timing.h"

namespace nnc::analysis {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;
using Watched = std::unique_ptr<Run>;

fs::path NewFile() {
  static int count = 0;
  return fs::path(testing::TempDir()) / ("run" + std::to_string(count++) + ".nncr");
}

struct Training {
  bool compiled = true;
  int steps = 6;
  Schedule schedule = ConstantSchedule();
  std::function<void(const Probe&)> before;
  int64_t arena_bytes = 0;  // What the planner gave.
};

// Returns the recording.
fs::path Train(const Module& model, Training& training) {
  const fs::path file = NewFile();
  Seed(1);
  const Tensor x = Randn({16, 8});
  const Tensor y = RandInt(0, 4, {16});
  AdamW optimizer(model, {.lr = 0.01});
  const auto eager = [&] {
    Tensor loss = CrossEntropy(model(x / 2), y);
    optimizer.Minimize(loss);
    return loss;
  };
  auto compiled = Compile(eager);
  const Probe probe({.name = "a \"run\"\x1b[2J\xff",
                     .attachable = training.before != nullptr,
                     .socket = file.parent_path() / "runs" / "run.sock",
                     .record = file,
                     .guard = GuardOptions{.folder = ""},
                     .sample_every = 1});
  if (training.before) training.before(probe);
  try {
    for (int step = 0; step < training.steps; ++step) {
      optimizer.SetLrFactor(training.schedule(step));
      training.compiled ? compiled() : eager();
    }
  } catch (const NotFinite&) {
    return file;
  }
  if (training.compiled) training.arena_bytes = compiled.plan().arena_bytes;
  return file;
}

Watched Watch(const Module& model, Training training = {}) { return analysis::Run::Open(Train(model, training)); }

Module Block(int width) { return Sequential(Linear(width), BatchNorm1d(), Relu); }

std::vector<std::string> TitlesOf(const Run& run) {
  std::vector<std::string> titles;
  for (const Finding& finding : FindProblems(run)) titles.push_back(finding.title);
  return titles;
}

TEST(Passes, V06EveryOpHasAFateAndKernelsKnowTheirOps) {
  const auto chain = [](const Tensor& x) {
    const Tensor unused = Cos(x);
    return Tanh(Sigmoid(x) * Full({8}, 2.0));
  };
  const auto twice = [](const Tensor& x) { return Exp(x) + Exp(x); };
  const Watched run =
      Watch(Sequential(Linear(8), Module(chain).Named("chain"), Linear(8), Module(twice).Named("twice"), Linear(4)));
  const std::shared_ptr<const Index> index = run->MainIndex();
  const std::vector<Fate> fates = FatesOf(*index, run->ExplanationOf(index->program().id).get());
  const auto fate = [&](const char* path) { return fates.at(index->Find(Item::Kind::kOp, path).id); };
  EXPECT_EQ(fate("chain/cos").kind, Fate::Kind::kDead);
  EXPECT_EQ(fate("chain/full").kind, Fate::Kind::kFolded);
  EXPECT_EQ(fate("chain/mul").kind, Fate::Kind::kFused);
  EXPECT_EQ(Describe(*index, fate("twice/exp#2")), "merged with twice/exp, which computes the same");
  EXPECT_THAT(fate("0/matmul").refusal, Not(IsEmpty()));
  EXPECT_TRUE(index->IsFusedAway(index->ValueOf(index->Find("chain/mul"))));

  for (int op = 0; op < std::ssize(fates); ++op) {
    const bool is_gone = fates[op].kind == Fate::Kind::kDead || fates[op].kind == Fate::Kind::kMerged;
    EXPECT_EQ(index->kernels_of(op).empty(), is_gone) << index->path(Item::Op(op));
    if (is_gone) {
      EXPECT_THAT(index->receipts_of(op), Not(IsEmpty())) << index->path(Item::Op(op));
    }
    for (const int kernel : index->kernels_of(op)) EXPECT_THAT(index->OpsOf(Item::Kernel(kernel)), Contains(op));
  }
  std::vector<std::string> fused;
  for (const int op : index->OpsOf(Item::Kernel(fate("chain/tanh").kernel))) fused.push_back(index->path(Item::Op(op)));
  EXPECT_THAT(fused, testing::UnorderedElementsAre("chain/sigmoid", "chain/full", "chain/mul", "chain/tanh"));
}

class BothModes : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(, BothModes, testing::Bool(),
                         [](const auto& mode) { return mode.param ? "compiled" : "eager"; });

// It has about a thousand times the work of any other op.
Tensor Slow(const Tensor& x) {
  const Tensor large = Matmul(x.Detach().Reshape({-1, 1}), Ones({1, 2048}));
  return x + Mean(Matmul(large, Full({2048, 256}, 1e-6)), -1).Reshape(x.shape());
}

TEST_P(BothModes, V07ASlowOpTopsTimeAndALargeBufferTopsMemory) {
  Training training = {.compiled = GetParam()};
  const Watched run = analysis::Run::Open(
      Train(Sequential(Linear(8), Module([](const Tensor& x) { return Slow(x); }).Named("slow"), Linear(4)), training));
  const TimeProfile time = *ProfileTime(*run);
  EXPECT_EQ(time.by_kernel[0].where, "slow/matmul#2");
  EXPECT_GE(time.by_kernel[0].flops, 2.0 * 128 * 2048 * 256);
  EXPECT_EQ(time.by_scope[0].label, "slow");
  EXPECT_THAT(time.by_line[0].label, HasSubstr("report_test.cc:"));
  const auto sum = [](const std::vector<TimeTotal>& totals) {
    double seconds = 0;
    for (const TimeTotal& total : totals) seconds += total.seconds;
    return seconds;
  };
  EXPECT_NEAR(sum(time.by_scope), sum(time.by_kernel), 1e-12);
  EXPECT_NEAR(sum(time.by_line), sum(time.by_kernel), 1e-12);

  const MemoryMap memory = MapMemory(*time.index);
  EXPECT_EQ(memory.planned, training.compiled);
  if (training.compiled) {
    EXPECT_EQ(memory.arena_bytes, training.arena_bytes);
  }
  EXPECT_LE(memory.lower_bound, memory.arena_bytes);
  const MemoryMap::Block& largest = memory.blocks[memory.at_peak.at(0)];
  EXPECT_THAT(largest.label, StartsWith("slow/full"));
  EXPECT_EQ(largest.bytes, 2048 * 256 * 4);
  for (const MemoryMap::Block& a : memory.blocks) {
    EXPECT_LE(a.offset + a.bytes, memory.arena_bytes);
    const auto overlaps = [&](const MemoryMap::Block& b) {
      return a.first <= b.last && b.first <= a.last && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
    };
    EXPECT_EQ(std::ranges::count_if(memory.blocks, overlaps), 1) << a.label;
  }
}

struct Branch {
  Module inner = Linear(8);
  std::function<Tensor(const Tensor&)> then;
  NNC_MEMBERS(inner)

  Tensor operator()(const Tensor& x) const { return x + then(inner(x)); }
};

TEST_P(BothModes, V08DetachedDeadAndFrozenLayersAreFlagged) {
  const Module frozen = Linear(8).Named("kept");
  frozen.Freeze();
  const Module model = Sequential(
      Linear(8), Module(Branch{.then = [](const Tensor& h) { return h.Detach(); }}).Named("cut"),
      Module(Branch{.then = [](const Tensor& h) { return Relu(h - 100); }}).Named("dark"), frozen, Linear(4));
  EXPECT_THAT(TitlesOf(*Watch(model, {.compiled = GetParam()})),
              ElementsAre("dark/relu is dead", "cut/inner is detached", "kept is frozen",
                          "the gradient of dark/inner is vanishing"));
}

TEST_P(BothModes, V08AHealthyModelHasNoFlagsAtAnyStep) {
  // With a bias before a batch norm, and a rate that rises from 0, falls back and stays there.
  const Schedule rate = [](int64_t step) { return step < 4 ? step / 4.0 : step < 14 ? std::pow(0.1, step - 4) : 0; };
  const Watched run = Watch(Sequential(Block(8), Linear(4)), {.compiled = GetParam(), .steps = 20, .schedule = rate});
  for (int step = 0; step < 20; ++step) EXPECT_EQ(FindProblems(*run, step).size(), 0) << step;
  const Learning learning = AssessLearning(*run);
  ASSERT_EQ(learning.layers.size(), 4);
  EXPECT_EQ(learning.layers[0].path, "0/0");
  EXPECT_EQ(learning.layers[0].parameters, 72);
  EXPECT_EQ(learning.layers[0].update_ratio[0], 0);
  EXPECT_GT(learning.layers[0].update_ratio[4], 1e-3);
  EXPECT_GT(GradientSizesAt(*run)->groups[learning.layers[0].item.id], 0);
}

TEST(Diff, V09ListsAnInsertedBlockAndAWidenedLayer) {
  const auto model = [](std::vector<Module> blocks, int width) {
    blocks.insert(blocks.end(), {Linear(12), Tanh, Linear(width), Tanh, Linear(4)});
    return Sequential(blocks);
  };
  const Watched before = Watch(model({Linear(8)}, 6), {.compiled = false});
  const Watched after = Watch(model({Linear(8), Block(8)}, 10), {.compiled = false});
  const Diff diff = Compare(*before, *after);
  std::vector<std::string> changes;
  for (const Change& change : diff.changes) changes.push_back(std::string(Name(change.kind)) + " " + change.path);
  EXPECT_THAT(changes, ElementsAre("added 1", "changed 4.bias", "changed 4.weight", "reshaped 4/matmul",
                                   "reshaped tanh#2", "changed 6.weight", "reshaped 6/matmul"));
  EXPECT_EQ(diff.changes.at(2).detail, "f32[6, 12] → f32[10, 12]");
  EXPECT_GT(diff.arena_after, diff.arena_before);
  EXPECT_THAT(cli::ReportOnDiff(diff).text, HasSubstr("4.weight (was 3.weight)"));

  const Diff itself = Compare(*before, *before);
  EXPECT_TRUE(itself.empty() && itself.deltas.empty());
  EXPECT_TRUE(Compare(*before, *Watch(model({Linear(8)}, 6), {.compiled = false})).empty());
  EXPECT_THAT(Compare(*before, *Watch(model({Linear(8)}, 6))).changes, IsEmpty());

  const Schedule faster = [](int64_t step) { return step < 3 ? 1 : 2; };
  const Diff diverged = Compare(*before, *Watch(model({Linear(8)}, 6), {.compiled = false, .schedule = faster}));
  EXPECT_THAT(diverged.changes, IsEmpty());
  EXPECT_EQ(diverged.divergence->step, 3);
}

TEST(Report, V12ALiveRunAndItsRecordingAgree) {
  const SourceRoot sources(".");
  for (const bool fails : {false, true}) {
    int calls = 0;
    const auto plant = [&](const Tensor& x) { return Log(Relu(x) + (fails && ++calls > 5 ? 0.0 : 1.0)); };
    Watched live;
    Training training = {.before = [&](const Probe& probe) {
      live = analysis::Run::Open(probe.socket());
      ASSERT_TRUE(live->Wait(60));
    }};
    const fs::path file = Train(Sequential(Linear(8), Module(plant).Named("<b>\n\"é\"\xff"), Linear(4)), training);
    while (live->connected()) live->Wait(1);

    const cli::Report report = cli::ReportOnRun(*analysis::Run::Open(file), sources);
    EXPECT_EQ(cli::ReportOnRun(*live, sources).text, report.text);
    EXPECT_EQ(cli::ReportOnRun(*live, sources).json.Dump(), report.json.Dump());
    EXPECT_EQ(report.found, fails);
    EXPECT_THAT(report.text, testing::AllOf(HasSubstr(R"(<b>\x0A"é"\xFF)"), Not(HasSubstr("\x1b"))));
    if (!fails) continue;
    const Json problem = Json::Parse(report.json.Dump(), "report")["problems"].items().at(0);
    EXPECT_EQ(problem["op"].AsString(), "log");
    EXPECT_EQ(problem["step"].AsInt(), 5);
    EXPECT_EQ(problem["element"].AsString(), "-inf");
  }
}

TEST(Diff, AFailureOfOneRunIsADifference) {
  const auto run_of = [](std::vector<record::Record> records) {
    records.insert(records.begin(), {record::RunInfo(), record::Program(), record::Progress{.loss = 1}});
    return analysis::Run::Of(std::move(records));
  };
  const Watched failed = run_of({record::Problem{.step = 21}});
  const Diff diff = Compare(*run_of({record::Progress{.step = 32, .loss = 1}}), *failed);
  ASSERT_TRUE(diff.divergence);
  EXPECT_EQ(diff.divergence->step, 21);
  EXPECT_THAT(diff.divergence->detail, HasSubstr("only the second run"));
  EXPECT_TRUE(Compare(*failed, *failed).empty());
  EXPECT_TRUE(Compare(*run_of({}), *failed).empty()) << "the first never got there";
}

TEST(Report, V12ATruncatedFileOpensAndACorruptOneSaysSo) {
  Training training = {.compiled = false};
  const std::string whole = io::ReadFile(Train(Sequential(Block(8), Linear(4)), training), 1 << 24);
  const auto open = [](const std::string& bytes) {
    const fs::path file = NewFile();
    std::ofstream(file, std::ios::binary) << bytes;
    return OpenRun(file);
  };
  int64_t last_step = 0;
  for (size_t size = 1000; size < whole.size(); size += 499) {
    const Watched run = open(whole.substr(0, size));
    EXPECT_GE(run->last_step(), std::exchange(last_step, run->last_step()));
    EXPECT_THAT(run->warning(), HasSubstr("last whole record"));
    EXPECT_FALSE(cli::ReportOnRun(*run, SourceRoot(".")).found);
  }
  EXPECT_EQ(last_step, 5);
  std::string corrupt = whole;
  corrupt[whole.size() / 2] ^= 1;
  EXPECT_THAT([&] { open(corrupt); }, testing::ThrowsMessage<Error>(HasSubstr("corrupt")));
  EXPECT_THAT([&] { open("some text"); }, testing::ThrowsMessage<Error>(HasSubstr("neither a recording nor")));
}

TEST(Models, AMergedModelOpensWithItsLayersAsScopes) {
  const fs::path file = fs::path(testing::TempDir()) / "model.safetensors";
  Export(Sequential(Module(Sequential(Linear(8), Relu, Linear(8))).Named("body"), Tanh, Linear(4)), {Randn({2, 3})},
         file);
  const Watched run = OpenRun(file);
  const std::shared_ptr<const Index> index = run->IndexAt();
  EXPECT_EQ(index->groups()[0].parameters, 32 + 72 + 36);
  EXPECT_EQ(index->GroupOf(index->Find("body.2.weight")), index->Find("body/2").id);
  EXPECT_TRUE(index->Find("body/relu") && index->Find("tanh") && index->plan() != nullptr);
  EXPECT_NE(run->ExplanationOf(0), nullptr);
  EXPECT_TRUE(Compare(*run, *OpenRun(file)).empty());
}

}  // namespace
}  // namespace nnc::analysis
