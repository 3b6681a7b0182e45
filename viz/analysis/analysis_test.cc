// On records made by hand. tests/viewer has the same functions on real runs.

#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "viz/analysis/diff.h"
#include "viz/analysis/learning.h"
#include "viz/analysis/memory.h"
#include "viz/analysis/problems.h"
#include "viz/analysis/search.h"
#include "viz/analysis/source.h"
#include "viz/analysis/timing.h"
#include "viz/bench/large_program.h"
#include "viz/record/recording.h"
#include "viz/record/socket.h"

namespace nnc::analysis {
namespace {

namespace fs = std::filesystem;
using bench::LargeProgram;
using record::Progress;
using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsNan;
using Records = std::vector<record::Record>;
using AnalysisRun = analysis::Run;  // A test has a method of that name.

constexpr const char* kGelu = "stage0/block1/mlp/gelu";
constexpr int64_t kValueBytes = 64 * 64 * 4;

fs::path Temporary(const std::string& name) { return fs::path(testing::TempDir()) / name; }

Records Start(int ops = 30) { return {record::RunInfo{.name = "test"}, LargeProgram(ops, /*nested=*/true)}; }
int ValueAt(const std::string& path) { return Index(LargeProgram(30, true)).Find(Item::Kind::kValue, path).id; }

record::Samples SampleOf(int64_t step, int value, double mean, int64_t nans = 0) {
  return {step, 0, {{.value = value, .statistics = {4096, 0, nans, 0, -9, 9, mean, 1}}}};
}

fs::path Write(const Records& records, const std::string& name) {
  record::RecordingWriter writer(Temporary(name), {.overwrite = true});
  for (const record::Record& record : records) writer.Append(record);
  writer.Close();
  return Temporary(name);
}

// In memory, and from a file.
std::vector<std::unique_ptr<AnalysisRun>> BothWays(const Records& records) {
  std::vector<std::unique_ptr<AnalysisRun>> runs;
  runs.push_back(AnalysisRun::Of(records));
  runs.push_back(AnalysisRun::Open(Write(records, "both.nncr")));
  return runs;
}

TEST(Index, FoldsRepeatsAndPutsParametersInTheirLayers) {
  const Index index(LargeProgram(30, /*nested=*/true));
  const Item repeat = index.Find("stage0/block0..block2");
  EXPECT_EQ(index.Label(repeat), "block ×3");
  EXPECT_EQ(index.groups()[repeat.id].parameters, 12 * 64 * 64);
  EXPECT_EQ(index.OpsOf(repeat).size(), 30);
  const Item mlp = index.Find("stage0/block1/mlp");
  EXPECT_EQ(index.GroupOf(index.Find("stage0.block1.mlp.up")), mlp.id);
  EXPECT_EQ(index.GroupOf(index.Find("x")), 0);
  EXPECT_EQ(index.path(Item::Value(index.ValueOf(mlp))), "stage0/block1/mlp/matmul#2");
  // These two have the same ops, but names of their own.
  EXPECT_EQ(index.groups()[index.GroupOf(mlp)].groups.size(), 2);
  EXPECT_EQ(index.Ancestors(index.Find(kGelu)).size(), 17);
  EXPECT_EQ(index.Descendants(index.Find(kGelu)).size(), 12);
  EXPECT_FALSE(index.Find("stage0/block3"));
}

TEST(Memory, WithoutAPlanResultsLiveUntilTheirLastUse) {
  const MemoryMap memory = MapMemory(Index(LargeProgram(30, /*nested=*/true)));
  EXPECT_FALSE(memory.planned);
  EXPECT_EQ(memory.lower_bound, 3 * kValueBytes);  // The residual, an operand and a result.
  EXPECT_EQ(memory.at_peak.size(), 3);
  EXPECT_EQ(memory.group_bytes[0], 30 * kValueBytes);
}

TEST(Runs, GiveTheLatestRecordAtOrBeforeTheCursor) {
  Records records = Start();
  for (const int step : {3, 4, 5, 9}) records.emplace_back(Progress{step, 0, 0, 1, step == 4 ? NAN : 1.0 * step});
  records.insert(records.end(),
                 {SampleOf(3, ValueAt(kGelu), 0.3), SampleOf(9, ValueAt(kGelu), 0.9), SampleOf(9, 0, 7)});
  for (const auto& run : BothWays(records)) {
    EXPECT_FALSE(run->SampleAt(kGelu, 2));
    EXPECT_EQ(run->SampleAt(kGelu, 8)->step, 3);
    EXPECT_EQ(run->SampleAt(kGelu)->sample.statistics.mean, 0.9);
    EXPECT_FALSE(run->HistogramAt(kGelu));
    EXPECT_EQ(run->History(kGelu).size(), 2);
    EXPECT_EQ(run->SamplesAt()->samples.size(), 2);
    EXPECT_EQ(run->SampledBefore(9), 3);
    EXPECT_EQ(run->ProgressAt(8)->step, 5);
    EXPECT_THAT(run->Loss().values, ElementsAre(3, IsNan(), 5, IsNan(), 9));
    EXPECT_THAT(run->Loss(100, 5, 5).values, ElementsAre(5));
    EXPECT_THAT(FindProblems(*run, 3), IsEmpty());
    EXPECT_EQ(FindProblems(*run).at(0).step, 4);
  }
}

TEST(Runs, KeepTheLaterOfStepsThatRepeat) {
  Records records = Start();
  for (const int step : {0, 1, 2, 3, 1, 2}) {
    records.emplace_back(Progress{step, 0, 0, 1, 1.0 * records.size()});
    records.emplace_back(SampleOf(step, 0, 1.0 * records.size()));
  }
  for (const auto& run : BothWays(records)) {
    EXPECT_EQ(run->last_step(), 2);
    EXPECT_EQ(run->ProgressAt(1)->loss, 10);
    EXPECT_EQ(run->SampleAt("x", 1)->sample.statistics.mean, 11);
    EXPECT_THAT(run->warning(), HasSubstr("went back to 1"));
  }
}

TEST(Runs, ALongLiveRunIsThinnedAndKeepsItsSpikes) {
  const fs::path socket = fs::path(testing::TempDir()) / "runs" / "long.sock";
  record::Listener listener(socket);
  const auto run = AnalysisRun::Open(socket);
  std::optional<record::Connection> trainer = listener.Accept();
  std::string bytes;
  const auto flush = [&] {
    trainer->Send(std::make_shared<record::Frame>(record::Frame{std::exchange(bytes, "")}));
    for (; trainer->unsent_bytes() > 0; run->Wait(0.001)) trainer->Flush();
  };
  for (const record::Record& record : Start()) bytes += record::Encode(record).bytes;
  constexpr int kSteps = 530'000;
  record::Elements elements = {
      .value = 0, .window = {0, 1, kNone, {0, 0}, 64, 64}, .bytes = std::string(kValueBytes, 0)};
  for (int step = 0; step < kSteps; ++step) {
    bytes += record::Encode(Progress{step, 0, 0, 1, step == 1234 ? 50.0 : 1.0 + (step % 2)}).bytes;
    if (step % 100 != 0) continue;
    elements.step = step;
    bytes += record::Encode(elements).bytes;
    flush();
  }
  flush();
  run->Send(record::Control::kPause);
  while (!trainer->ReceiveRequest()) trainer->Wait(std::chrono::milliseconds(100));
  trainer.reset();
  while (run->connected()) run->Wait(1);

  EXPECT_THAT(run->warning(), HasSubstr("went away"));
  EXPECT_EQ(run->last_step(), kSteps - 1);
  const std::vector<int64_t> kept = run->StepsOf(AnalysisRun::Track::kElements);
  EXPECT_LT(kept.size() * kValueBytes, 48 << 20);
  EXPECT_EQ(kept.front(), 0);
  EXPECT_EQ(run->ElementsAt("x")->step, kSteps - 100);
  EXPECT_LT(run->Loss(kSteps).values.size(), 400'000);
  const Series loss = run->Loss(500);
  EXPECT_LE(loss.values.size(), 500);
  EXPECT_THAT(loss.values, testing::AllOf(testing::Contains(50), testing::Each(testing::Ge(1))));
}

TEST(Search, RanksAndFilters) {
  Records records = Start();
  records.emplace_back(SampleOf(0, ValueAt(kGelu), 0, /*nans=*/1));
  const auto run = AnalysisRun::Of(records);
  const auto best = [&](const char* query) {
    return run->IndexAt()->path(Search(*run, kLatest, query).matches.at(0).item);
  };
  const auto total = [&](const char* query) { return Search(*run, kLatest, query, 1).total; };
  EXPECT_EQ(best("block1"), "stage0/block1");
  EXPECT_EQ(best("B1 mlp GELU"), kGelu);
  EXPECT_EQ(best("block2.mlp.down"), "stage0.block2.mlp.down");
  EXPECT_EQ(best("is:nan"), kGelu);
  EXPECT_EQ(total("is:nan"), 1);
  EXPECT_EQ(total("op:matmul"), 12);
  EXPECT_EQ(total("op:matmul in:block1 -in:mlp"), 2);
  EXPECT_EQ(total("file:stack.cc:12"), 6);
  EXPECT_EQ(total("is:parameter shape:64,64 dtype:f32"), 12);
  EXPECT_EQ(total("zzz"), 0);
  EXPECT_EQ(total("op:"), 0);
  EXPECT_THAT(Search(*run, kLatest, "is:fussed").error, HasSubstr("did you mean \"fused\""));
  EXPECT_THAT(Search(*run, kLatest, "shape:1,1,1,1,1,1,1,1,1").error, HasSubstr("too many"));
  std::vector<int> positions;
  EXPECT_GT(FuzzyScore("fc", "block/fc"), FuzzyScore("fc", "first/conv", &positions));
  EXPECT_THAT(positions, ElementsAre(0, 6));
}

TEST(Time, TotalsAreMediansAndSharesAddUp) {
  Records records = Start();
  for (const double slow : {4.0, 90.0, 2.0}) {
    const auto step = static_cast<int64_t>(records.size());
    records.emplace_back(record::Timeline{step,
                                          0,
                                          {{.first_op = 1, .op_count = 1, .start = 1, .seconds = slow},
                                           {.first_op = 5, .op_count = 2, .start = 100, .seconds = 1}}});
  }
  const TimeProfile time = *ProfileTime(*AnalysisRun::Of(records));
  EXPECT_EQ(time.steps, 3);
  EXPECT_EQ(time.idle_seconds, 98);
  EXPECT_EQ(time.gaps.size(), 2);
  EXPECT_EQ(time.by_kernel[0].seconds, 4);
  EXPECT_EQ(time.by_kernel[0].flops, 2 * 64 * 64 * 64);
  EXPECT_FALSE(time.by_scope[0].estimated);
  EXPECT_TRUE(time.by_scope[1].estimated);
  EXPECT_THAT(time.group_seconds[0], DoubleNear(5, 1e-12));
}

// The flags after eight steps in which `change` alters the first layer's two parameters.
std::vector<std::string> FlagsWith(const std::function<void(int step, record::Health::Parameter&)>& change,
                                   double others_update = 1e-3) {
  Records records = Start();
  auto& graph = std::get<record::Program>(records[1]).graph;
  std::vector<int> parameters;
  for (int id = 0; id < std::ssize(graph.values); ++id) {
    if (graph.values[id].kind != record::Value::Kind::kParameter) continue;
    parameters.push_back(id);
    graph.updates.push_back({id, graph.outputs[0]});
  }
  for (int step = 0; step < 8; ++step) {
    record::Health health = {step};
    for (const int id : parameters) health.parameters.push_back({id, 1, 0.1, step == 0 ? 1e-3 : others_update});
    for (const int i : {0, 1}) change(step, health.parameters[i]);
    records.emplace_back(health);
  }
  std::vector<std::string> titles;
  for (const Finding& finding : FindProblems(*AnalysisRun::Of(records))) {
    titles.push_back(finding.title + " from " + std::to_string(finding.step));
  }
  return titles;
}

TEST(Learning, FlagsOnlyWhatLasts) {
  const auto stops_at = [](int first) { return [=](int step, auto& p) { p.update_rms *= step < first; }; };
  EXPECT_THAT(FlagsWith(stops_at(3)), ElementsAre("stage0/block0/attention is frozen from 3"));
  EXPECT_THAT(FlagsWith(stops_at(5)), IsEmpty());
  // The rate has decayed, and rounding stops one layer before the others.
  EXPECT_THAT(FlagsWith(stops_at(1), 1e-9), IsEmpty());
  EXPECT_THAT(FlagsWith([](int, auto& p) { p.gradient_rms = 1e-9; }),
              ElementsAre("the gradient of stage0/block0/attention is vanishing from 0"));
  EXPECT_THAT(FlagsWith([](int, auto& p) { p.gradient_rms = p.value == 1 ? 0 : 0.1; }), IsEmpty());
  EXPECT_THAT(FlagsWith([](int step, auto& p) { p.gradient_rms = 0.1 * std::pow(20, step); }),
              ElementsAre("the gradient of stage0/block0/attention is exploding from 2"));
}

TEST(Diff, FindsTheFirstValueThatDiverges) {
  const auto run = [](double mean) {
    Records records = Start();
    for (int step = 0; step < 9; ++step) {
      records.emplace_back(Progress{step, 0, 0, 1, step < 4 ? 1 : mean});
      if (step % 2 == 0)
        records.insert(records.end(), {SampleOf(step, 0, 1), SampleOf(step, ValueAt(kGelu), step < 4 ? 1 : mean)});
    }
    return AnalysisRun::Of(records);
  };
  EXPECT_TRUE(Compare(*run(1), *run(1)).empty());
  const Diff diff = Compare(*run(1), *run(1.000001));
  EXPECT_EQ(diff.divergence->step, 4);
  EXPECT_EQ(diff.divergence->path, kGelu);
  EXPECT_EQ(diff.divergence->detail, "mean 1 → 1.000001");
}

TEST(Diff, AlignsLongFlatPrograms) {
  const record::Program before = LargeProgram(20'000, /*nested=*/false);
  record::Program after = before;
  after.graph.types.push_back({"tanh"});
  for (const int op : {2, 19'997}) after.graph.ops[op].type = 4;
  after.graph.ops[9'999].operands[0] = after.graph.ops[9'999].operands[1];
  std::vector<std::string> changes;
  for (const Change& change : Compare(*AnalysisRun::Of({before}), *AnalysisRun::Of({after})).changes) {
    changes.push_back(std::string(Name(change.kind)) + " " + change.path);
  }
  EXPECT_THAT(changes,
              ElementsAre("removed gelu", "added tanh", "changed add#2000", "removed gelu#4000", "added tanh#2"));
}

TEST(Source, IsReadOnlyUnderTheRoot) {
  const fs::path folder = Temporary("project");
  create_directories(folder);
  create_directories(Temporary("project2"));
  std::ofstream(folder / "model.cc") << "\xef\xbb\xbfone\r\n\ttwo\x1b\r\nthree\r\n";
  std::ofstream(Temporary("project2") / "private.cc") << "private\n";
  create_symlink(Temporary("project2") / "private.cc", folder / "link.cc");
  create_directory_symlink(Temporary("project2"), folder / "linked");
  create_symlink(folder / "model.cc", folder / "alias.cc");
  const SourceRoot root(folder);
  for (const fs::path& file : {fs::path("./model.cc"), folder / "model.cc", fs::path("alias.cc")}) {
    EXPECT_THAT(root.Read(file.string(), 2).lines, ElementsAre("one", "    two\\x1B", "three"));
  }
  for (const fs::path& file :
       {fs::path("../project2/private.cc"), Temporary("project2") / "private.cc", fs::path("link.cc"),
        fs::path("linked/private.cc"), fs::path("."), fs::path("none.cc")}) {
    EXPECT_FALSE(root.Resolve(file.string())) << file;
    EXPECT_THAT(root.Read(file.string(), 1).error, HasSubstr("not under the source root"));
  }
  EXPECT_THAT(root.Read("model.cc", 4).error, HasSubstr("no line 4"));
  EXPECT_THROW(SourceRoot(folder / "model.cc"), Error);
}

}  // namespace
}  // namespace nnc::analysis
