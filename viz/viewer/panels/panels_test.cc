#include "viz/viewer/panels/panels.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "viz/record/socket.h"
#include "viz/viewer/harness.h"

namespace nnc::viewer {
namespace {

using record::kNone;
using record::Record;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using enum PanelId;

constexpr PanelId kAllPanels[] = {kInspector, kProblems, kPasses, kTime, kMemory, kLearning, kDiff};
constexpr int kImages = 0;  // The value of f32[2, 3, 4, 600], whose elements count up from 0.

// Block b has the values 4b + 1 (its weight) to 4b + 4, and the ops 3b to 3b + 2: a matmul, then a log and a relu in
// one kernel.
record::Program Model(int blocks, bool compiled = true, const std::string& name = "block") {
  record::Graph graph = {.files = {"model.cc"}, .types = {{"matmul"}, {"log"}, {"relu"}}};
  record::Plan plan = {.arena_bytes = 8192};
  const Layout layout = Layout::Contiguous({32, 32});
  graph.values.push_back({.layout = Layout::Contiguous({2, 3, 4, 600}), .name = "images"});
  for (int block = 0; block < blocks; ++block) {
    const int weight = graph.values.size();
    const int op = graph.ops.size();
    graph.scopes.push_back({.name = absl::StrCat(name, block)});
    graph.values.push_back(
        {.kind = record::Value::Kind::kParameter, .layout = layout, .name = absl::StrCat(name, block, ".weight")});
    for (int type = 0; type < 3; ++type) {
      graph.values.push_back({.kind = record::Value::Kind::kResult, .layout = layout, .producer = op + type});
      graph.ops.push_back({.type = type,
                           .operands = {{weight + type, layout}},
                           .first_result = weight + type + 1,
                           .result_count = 1,
                           .scope = block,
                           .file = 0,
                           .line = 2 + type});
    }
    graph.ops[op].operands.push_back({weight - 1, layout});

    const int kernel = plan.kernels.size();
    plan.buffers.push_back(
        {.shape = layout.shape, .value = weight + 1, .first_kernel = kernel, .last_kernel = kernel + 1});
    plan.buffers.push_back({.shape = layout.shape,
                            .position = 4096,
                            .value = weight + 3,
                            .first_kernel = kernel + 1,
                            .last_kernel = std::min(kernel + 2, 2 * blocks - 1)});
    plan.kernels.push_back({.kind = record::Kernel::Kind::kLibraryCall,
                            .title = "matmul",
                            .ops = {op},
                            .writes = {kernel},
                            .flops = 65536,
                            .bytes = 12288});
    plan.kernels.push_back(
        {.title = "log + relu", .ops = {op + 1, op + 2}, .reads = {kernel}, .writes = {kernel + 1}, .bytes = 8192});
    plan.receipts.push_back({.pass = "fuse", .fate = record::Receipt::Fate::kFused, .op = op + 1, .other = op + 2});
  }
  graph.loss = static_cast<int>(graph.values.size()) - 1;
  return {.graph = std::move(graph), .plan = compiled ? std::optional(std::move(plan)) : std::nullopt};
}

record::Explanation Explain(const record::Program& program) {
  record::Explanation explanation = {
      .stages = {{.pass = "lower"},
                 {.pass = "fuse", .kernels = program.plan->kernels, .buffers = program.plan->buffers}}};
  for (int op = 0; op < program.graph.ops.size(); ++op) {
    explanation.stages[0].kernels.push_back(
        {.title = "just " + program.graph.NameOf(program.graph.ops[op]), .ops = {op}});
  }
  explanation.refusals.push_back(
      {.pass = "fuse", .fate = record::Receipt::Fate::kApart, .op = 0, .other = 1, .reason = "it is a library call"});
  for (int kernel = 0; kernel < program.plan->kernels.size(); ++kernel) {
    explanation.listings.push_back(absl::StrCat("listing ", kernel, "\n  store"));
  }
  return explanation;
}

record::Elements ElementsOf(int64_t step, const record::Window& window) {
  const Dims strides = Layout::Contiguous({2, 3, 4, 600}).strides;
  const auto stride = [&](int axis) { return axis == kNone ? 0 : strides[axis]; };
  int64_t first = 0;
  for (int axis = 0; axis < 4; ++axis) first += window.first[axis] * strides[axis];
  record::Elements elements = {.step = step, .value = kImages, .window = window};
  for (int64_t i = 0; i < window.planes * window.rows * window.columns; ++i) {
    const int64_t plane = i / window.columns / window.rows;
    const float number = first + plane * stride(window.plane_axis) +
                         i / window.columns % window.rows * stride(window.row_axis) +
                         i % window.columns * stride(window.column_axis);
    elements.bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }
  return elements;
}

// Steps 0 to 9. Block 1's matmul is slow, its weight gets no gradient, and block0/log has the mean `drift` × step.
std::vector<Record> Training(const record::Program& program, double drift = 1) {
  std::vector<Record> records = {record::RunInfo{.name = "net", .device = "cpu"}, program};
  if (program.plan) records.emplace_back(Explain(program));
  const int blocks = program.graph.scopes.size();
  for (int step = 0; step < 10; ++step) {
    record::Timeline timeline = {.step = step};
    record::Health health = {.step = step};
    double now = 1e-3;
    for (int i = 0; i < (program.plan ? 2 : 3) * blocks; ++i) {
      const double seconds = i == (program.plan ? 2 : 3) ? 5e-3 : 1e-3;
      timeline.spans.push_back({.kernel = program.plan ? i : kNone,
                                .first_op = program.plan ? 0 : i,
                                .op_count = !program.plan,
                                .start = now,
                                .seconds = seconds});
      now += seconds;
    }
    for (int block = 0; block < blocks; ++block) {
      health.parameters.push_back({4 * block + 1, 1.0 + step, block == 1 ? std::nullopt : std::optional(0.25), 1e-3});
      health.activations.push_back({4 * block + 4, 32, 8});
    }
    const record::Statistics statistics = {
        .count = 1024, .zeros = 7, .min = -20, .max = 30.5, .mean = drift * step, .deviation = 2.5};
    records.emplace_back(std::move(timeline));
    records.emplace_back(std::move(health));
    records.emplace_back(
        record::Samples{.step = step, .samples = {{3, record::Origin::kRecomputed, statistics, {24, 900, 100}}}});
    records.emplace_back(record::Progress{.step = step, .start = step * now, .seconds = now, .loss = 3.0 / (1 + step)});
  }
  return records;
}

record::Problem LogOfZero() {
  return {.step = 9,
          .op = 1,
          .value = 3,
          .index = {3, 17},
          .element = -INFINITY,
          .statistics = {.count = 1024, .infinities = 1},
          .operands = {{2, {.count = 1024, .max = 4}, 0.0}},
          .path = {3, 4, 6, 7, 8},
          .message = "log gave -inf",
          .failure_file = "/runs/it's 9.nncr"};
}

class PanelsTest : public ::testing::Test {
 protected:
  static Harness::Options WithSource() {
    Harness::Options options;
    options.surroundings.source_root = ::testing::TempDir();
    std::ofstream(options.surroundings.source_root / "model.cc")
        << "{\n  h = Matmul(w, x);\n  h = Log(h);\n  return Relu(h);\n}\n";
    return options;
  }

  void Open(std::vector<Record> records) { ui_.Open(analysis::Run::Of(std::move(records))); }
  void Show(PanelId panel) {
    ui_.state().Show(panel);
    ui_.Settle();
  }
  void Select(std::string_view path) {
    const Item item = ui_.state().index().Find(path);
    ASSERT_TRUE(item) << path;
    ui_.state().Select(item);
    ui_.Settle();
  }
  std::string Selected() { return ui_.state().place().path; }
  void ExpectTexts(PanelId panel, const std::vector<std::string>& texts) {
    for (const std::string& text : texts)
      EXPECT_TRUE(ui_.Shows(text, panel)) << text << " is not among\n" << ui_.Dump(panel);
  }
  // Those with this inside that stand out as part of the selection.
  std::vector<std::string> Lit(PanelId panel, std::string_view part) {
    std::vector<std::string> lit;
    for (const DrawnText& text : ui_.Texts(panel)) {
      if (text.color == CurrentTheme().accent && text.text.find(part) != std::string::npos) lit.push_back(text.text);
    }
    return lit;
  }
  void ExpectNoFlaws() {
    for (const PanelId panel : kAllPanels) {
      Show(panel);
      EXPECT_THAT(ui_.Flaws(), IsEmpty()) << NameOf(panel);
      EXPECT_THAT(ui_.Texts(panel), ::testing::Not(IsEmpty())) << NameOf(panel);
    }
  }

  Harness ui_{MakePanels, WithSource()};
};

TEST_F(PanelsTest, InspectorSaysWhatAValueIsAndWhereItsNumbersAreFrom) {
  Open(Training(Model(2)));
  ExpectTexts(kInspector, {"Nothing is selected"});
  Select("block0/log");
  ExpectTexts(kInspector, {"f32[32, 32]", "on cpu", "fused away", "model.cc:3", "h = Log(h);", "step 9 · recomputed",
                           "30.5", "2.5", "1,024"});
  ui_.state().SetCursor(4);
  ui_.Settle();
  ExpectTexts(kInspector, {"step 4 · recomputed"});

  Select("block0/relu");
  ExpectTexts(kInspector, {"This recording has no numbers"});
  ui_.Click("block1/matmul", kInspector);
  EXPECT_EQ(Selected(), "block1/matmul");
}

TEST_F(PanelsTest, InspectorFollowsConnectionsByKeyboard) {
  Open(Training(Model(2)));
  Select("block0/relu");
  Show(kInspector);
  ui_.Press(ImGuiKey_DownArrow);
  EXPECT_EQ(Selected(), "block0/relu");
  ui_.Press(ImGuiKey_Enter);
  EXPECT_EQ(Selected(), "block0/log");

  Select("kernel 1");
  ExpectTexts(kInspector, {"generated kernel", "Computes", "8 KiB"});
  Select("block1");
  ExpectTexts(kInspector, {"scope", "block1.weight", "1,024", "6 ms", "block1 is detached"});
}

TEST_F(PanelsTest, InspectorReadsAnySliceOutOfARecordedWindow) {
  std::vector<Record> records = Training(Model(2));
  records.emplace_back(ElementsOf(9, {.row_axis = 2,
                                      .column_axis = 3,
                                      .plane_axis = 1,
                                      .first = {1, 0, 1, 10},
                                      .rows = 2,
                                      .columns = 2,
                                      .planes = 3}));
  Open(std::move(records));
  Select("images");
  ExpectTexts(kInspector, {"RGB", "Black is 7810"});
  ui_.Run("inspector.mode.0");
  ui_.Run("inspector.copy");
  EXPECT_EQ(ui_.clipboard(), "7810\t7811\n8410\t8411\n");
  ui_.Run("inspector.next_slice");
  ui_.Run("inspector.copy");
  EXPECT_EQ(ui_.clipboard(), "10210\t10211\n10810\t10811\n");
  ui_.Run("inspector.next_slice");
  ui_.Run("inspector.next_slice");
  ExpectTexts(kInspector, {"This slice was not sampled"});
  ui_.Click("Show the sampled slice", kInspector);
  ExpectTexts(kInspector, {"Black is 7810"});
}

TEST_F(PanelsTest, InspectorMarksWhatIsNotFiniteAndPrintsExactly) {
  const float numbers[] = {-0.1f, 16777215, NAN, -INFINITY};
  std::vector<Record> records = Training(Model(2));
  records.emplace_back(
      record::Elements{.step = 9,
                       .value = 4,
                       .window = {.row_axis = 0, .column_axis = 1, .first = {0, 0}, .rows = 2, .columns = 2},
                       .bytes = {reinterpret_cast<const char*>(numbers), sizeof(numbers)}});
  Open(std::move(records));
  Select("block0/relu");
  ExpectTexts(kInspector, {"-1.678e+07", "× NaN", "± Inf"});
  ui_.Click("Numbers", kInspector);
  ExpectTexts(kInspector, {"-0.1", "16777215", "NaN", "-Inf"});
}

TEST_F(PanelsTest, ALiveRunIsAskedForWhatIsInSight) {
  record::Listener listener(std::filesystem::path(::testing::TempDir()) / "runs" / "net.sock");
  ui_.Open(analysis::Run::Open(listener.path()));
  std::optional<record::Connection> viewer;
  ASSERT_TRUE(ui_.Until([&] { return (viewer = listener.Accept()).has_value(); }));
  const auto send = [&](const Record& record) {
    viewer->Send(std::make_shared<const record::Frame>(record::Encode(record)));
  };
  for (const Record& record : Training(Model(2))) send(record);
  // Plays the trainer until the panel has this text.
  const auto serve_until = [&](PanelId panel, std::string_view text) {
    return ui_.Until([&] {
      viewer->Flush();
      while (const std::optional<record::Request> request = viewer->ReceiveRequest()) {
        if (const auto* want = std::get_if<record::WantSource>(&*request)) {
          send(record::GeneratedSource{.kernel = want->kernel, .text = absl::StrCat("define kernel_", want->kernel)});
        } else if (const auto* watch = std::get_if<record::Watch>(&*request); watch && !watch->views.empty()) {
          if (watch->views[0].path == "images") send(ElementsOf(9, watch->views[0].window));
        }
      }
      return ui_.Shows(text, panel);
    });
  };
  ASSERT_TRUE(serve_until(kInspector, "Nothing is selected"));

  Select("images");
  ui_.Run("inspector.mode.2");
  ASSERT_TRUE(serve_until(kInspector, "1801"));
  ui_.Run("inspector.next_slice");
  ASSERT_TRUE(serve_until(kInspector, "4201"));
  // To the far end of the rows, which the first window did not reach.
  const ImVec2 from = ui_.Find("4201", kInspector)->center();
  ui_.Drag(from, {from.x - 50000, from.y});
  EXPECT_TRUE(serve_until(kInspector, "4799"));

  Select("kernel 3");
  ui_.Run("passes.detail.2");
  EXPECT_TRUE(serve_until(kPasses, "define kernel_3"));
}

TEST_F(PanelsTest, ProblemsTellTheStoryOfAFailure) {
  std::vector<Record> records = Training(Model(2));
  records.emplace_back(LogOfZero());
  Open(std::move(records));
  Show(kProblems);
  ExpectTexts(kProblems,
              {"log gave -inf at [3, 17]", "model.cc:3", "h = Log(h);", "Operand", "-Inf at [3, 17]", "Loss"});
  EXPECT_EQ(ui_.shell().panel(kProblems)->badge().count, 2);
  EXPECT_TRUE(ui_.shell().panel(kProblems)->badge().is_failure);
  ui_.Press(ImGuiKey_R);
  EXPECT_EQ(ui_.clipboard(), R"(nnc-view replay '/runs/it'\''s 9.nncr')");

  ui_.Click("block0/relu", kProblems);
  EXPECT_EQ(Selected(), "block0/relu");
  for (const char* path : {"block0/log", "block1", "block0/log"}) {
    ui_.Press(ImGuiKey_N);
    EXPECT_EQ(Selected(), path);
  }
}

TEST_F(PanelsTest, ABackwardOpPointsAtItsForwardLine) {
  record::Program program = Model(2);
  program.graph.ops[1].backward = true;
  Open({record::RunInfo(), program, LogOfZero()});
  Show(kProblems);
  ExpectTexts(kProblems, {"Gradient of", "model.cc:3"});
}

TEST_F(PanelsTest, V06AKernelLightsUpExactlyItsOpsAndAnOpItsKernel) {
  Open(Training(Model(2)));
  Show(kPasses);
  ui_.Click("log + relu", kPasses);
  EXPECT_EQ(Selected(), "kernel 1");
  EXPECT_THAT(Lit(kPasses, "/"), ElementsAre("block0/log", "block0/relu"));
  ui_.Click("IR", kPasses);
  ExpectTexts(kPasses, {"listing 1"});
  ui_.Click("Source", kPasses);
  ExpectTexts(kPasses, {"This file does not have it"});

  ui_.Click("Why", kPasses);
  ui_.Click("block0/matmul", kPasses);
  EXPECT_THAT(Lit(kPasses, "matmul"), ElementsAre("block0/matmul", "matmul"));
  ExpectTexts(kPasses, {"alone", "fused", "it is a library call"});
  ui_.Press(ImGuiKey_DownArrow);
  EXPECT_EQ(Selected(), "block0/log");
  ExpectTexts(kPasses, {"fused into kernel 1", "fused with block0/relu"});
}

TEST_F(PanelsTest, V06EachPassHasItsOwnKernels) {
  Open(Training(Model(2)));
  Show(kPasses);
  ui_.Click("lower", kPasses);
  ExpectTexts(kPasses, {"After lower: 6 kernels"});
  ui_.Click("just relu", kPasses);
  EXPECT_EQ(Selected(), "block0/relu");
  ui_.Run("passes.next");
  ui_.Click("log + relu", kPasses);
  EXPECT_THAT(Lit(kPasses, "/"), ElementsAre("block0/log", "block0/relu"));
  ui_.Run("passes.filter.2");
  ExpectTexts(kPasses, {"As written: 2 ops"});
}

TEST_F(PanelsTest, TimeRanksAndItsTimelineSelectsAndZooms) {
  Open(Training(Model(2)));
  Show(kTime);
  ExpectTexts(kTime, {"9 ms", "1 ms", "62.5%", "step 9 · sampled"});
  ui_.Press(ImGuiKey_DownArrow);
  EXPECT_EQ(Selected(), "kernel 2");
  ui_.Click("Line", kTime);
  ui_.Click("model.cc:2", kTime);
  EXPECT_EQ(Selected(), "block1/matmul");

  // The slow kernel runs from 3 to 8 ms.
  const ImVec2 point = {ui_.Find("4 ms", kTime)->center().x, ui_.Find("stream", kTime)->center().y};
  ui_.Click(point);
  EXPECT_EQ(Selected(), "kernel 2");
  ui_.Wheel(point, 1);
  ui_.Wheel(point, 1);
  EXPECT_NEAR(ui_.Find("4 ms", kTime)->center().x, point.x, 2);
  for (int i = 0; i < 4; ++i) ui_.Run("time.zoom_in");
  EXPECT_FALSE(ui_.Shows("2 ms", kTime));
  ui_.Run("time.fit");
  EXPECT_NEAR(ui_.Find("4 ms", kTime)->center().x, point.x, 1);
}

TEST_F(PanelsTest, MemoryNamesWhoIsAliveAtThePeak) {
  Open(Training(Model(2)));
  Show(kMemory);
  ExpectTexts(kMemory, {"Arena", "Lower bound", "8 KiB", "0.0%", "peak", "4 KiB", "0–1"});
  ui_.Click("block1/matmul", kMemory);  // Its rectangle: it is not alive at the peak.
  EXPECT_EQ(Selected(), "block1/matmul");
  ui_.Press(ImGuiKey_P);
  EXPECT_EQ(Selected(), "kernel 1");
}

TEST_F(PanelsTest, LearningFlagsLayersAndItsCurveMovesTheCursor) {
  Open(Training(Model(2)));
  Show(kLearning);
  ExpectTexts(kLearning, {"0.3", "2.5e-01", "25%"});
  ui_.Click("detached", kLearning);
  EXPECT_EQ(Selected(), "block1");
  const ImVec2 tick = ui_.Find("5", kLearning)->center();
  ui_.Click(ImVec2(tick.x + 4, tick.y - 60));
  EXPECT_EQ(ui_.state().cursor(), 5);
  ExpectTexts(kLearning, {"0.5", "step 5"});
}

TEST_F(PanelsTest, DiffListsChangesAndGoesToTheFirstValueThatDiffers) {
  Open(Training(Model(3)));
  Show(kDiff);
  ExpectTexts(kDiff, {"Nothing to compare with yet"});
  ui_.state().SetOther(analysis::Run::Of(Training(Model(3))));
  ui_.Settle();
  ExpectTexts(kDiff, {"The graphs are the same", "The numbers agree"});

  ui_.state().SetOther(analysis::Run::Of(Training(Model(2), /*drift=*/2)));
  ui_.Settle();
  ExpectTexts(kDiff, {"1 change", "8 ms → 10 ms (+25.0%)", "+2 ms"});
  ui_.Click("added", kDiff);
  EXPECT_EQ(Selected(), "block2");
  ui_.Press(ImGuiKey_D);
  EXPECT_EQ(Selected(), "block0/log");
  EXPECT_EQ(ui_.state().cursor(), 1);
}

TEST_F(PanelsTest, V15NoTextIsClippedOrOverlapsCompiledOrEager) {
  for (const bool compiled : {true, false}) {
    std::vector<Record> records =
        Training(Model(3, compiled, "a \"%s\" ##<é\\> " + std::string(compiled ? 0 : 200, 'x')));
    records.emplace_back(LogOfZero());
    Open(std::move(records));
    ui_.state().SetOther(analysis::Run::Of(Training(Model(2))));
    ui_.state().Select(Item::Op(1));
    ExpectNoFlaws();
  }
}

TEST_F(PanelsTest, EveryPanelAndCommandSurvivesARunWithNothingInIt) {
  for (const record::Program& program : {record::Program(), Model(0), Model(1, /*compiled=*/false)}) {
    Open({record::RunInfo(), program});
    ui_.state().Select(Item::Group(0));
    ExpectNoFlaws();
    for (const Command& command : ui_.shell().commands().all()) {
      if (command.panel >= kInspector && ui_.shell().commands().IsEnabled(command.id)) ui_.Run(command.id);
    }
  }
}

TEST_F(PanelsTest, AnyDoubleCanBeDrawn) {
  constexpr double kHuge = std::numeric_limits<double>::max();
  const std::vector<double> odd = {NAN, INFINITY, -kHuge, kHuge, 0, 5e-324, -INFINITY, 1};
  std::vector<Record> records = {record::RunInfo(), Model(2)};
  for (int i = 0; i < odd.size(); ++i) {
    const int64_t step = int64_t{1} << (6 * i);
    const double other = odd[(i + 1) % odd.size()];
    records.emplace_back(record::Samples{
        .step = step,
        .samples = {
            {.value = 3, .statistics = {1024, 0, 1, 1, odd[i], other, odd[i], other}, .histogram = {0, 1022}}}});
    records.emplace_back(
        record::Health{.step = step, .parameters = {{1, odd[i], other, odd[i]}}, .activations = {{4, 0, 0}}});
    records.emplace_back(record::Timeline{.step = step, .spans = {{.kernel = 0, .seconds = i % 2 == 0 ? 0 : 1e300}}});
    records.emplace_back(record::Progress{.step = step, .loss = odd[i]});
  }
  Open(std::move(records));
  Select("block0/log");
  for (int i = 0; i < odd.size(); ++i) {
    ui_.state().SetCursor(int64_t{1} << (6 * i));
    ExpectNoFlaws();
  }
}

TEST_F(PanelsTest, WhatIsDrawnDoesNotGrowWithTheGraph) {
  Open(Training(Model(4000)));
  Select("block3999/relu");
  for (const PanelId panel : kAllPanels) {
    Show(panel);
    EXPECT_LT(ImGui::GetDrawData()->TotalVtxCount, 40000) << NameOf(panel);
  }
  Show(kPasses);
  ExpectTexts(kPasses, {"12,000 ops", "block3999/log"});
}

}  // namespace
}  // namespace nnc::viewer
