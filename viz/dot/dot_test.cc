#include "viz/dot/dot.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "models/layers/containers.h"
#include "models/layers/layers.h"
#include "models/optim/sgd.h"
#include "nnc/compiler/compiler.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/ops/activation.h"
#include "nnc/ops/loss.h"
#include "viz/dot/example_graphs.h"

namespace nnc {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;
using ColorBy = DotOptions::ColorBy;
using Detail = DotOptions::Detail;

std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// Draws it with the real Graphviz, which must have no complaint.
std::string Svg(const std::string& dot) {
  const std::string file = testing::TempDir() + "graph";
  std::ofstream(file) << dot;
  // On its first use it needs a place to cache the fonts.
  const std::string command = absl::StrCat("XDG_CACHE_HOME=", testing::TempDir(), " ", std::getenv("GRAPHVIZ_DOT"),
                                           " -Tsvg -O ", file, " 2>", file, ".log");
  EXPECT_EQ(std::system(command.c_str()), 0) << dot;  // NOLINT(bugprone-command-processor)
  EXPECT_EQ(ReadFile(file + ".log"), "") << dot;
  return ReadFile(file + ".svg");
}

int Count(const std::string& text, const std::string& part) {
  const std::vector<std::string> pieces = absl::StrSplit(text, part);
  return static_cast<int>(pieces.size()) - 1;
}

int CountBoxes(const std::string& dot, const std::string& title) {
  return Count(dot, "[label=\"" + title + "\"") + Count(dot, "[label=\"" + title + "\\n");
}

// `tools/bazel run //viz/dot:dot_test` rewrites the golden files.
void ExpectGolden(const std::string& name, const std::string& dot) {
  const std::string path = "viz/dot/testdata/" + name + ".dot";
  if (const char* repository = std::getenv("BUILD_WORKSPACE_DIRECTORY")) {
    std::ofstream(std::filesystem::path(repository) / path) << dot;
  }
  EXPECT_EQ(dot, ReadFile(path));
  EXPECT_THAT(Svg(dot), HasSubstr("</svg>"));
}

TEST(DotTest, MatchesTheGoldenFiles) {
  const symbolic::Graph graph = dot::ExampleGraph();
  const runtime::Plan plan = dot::ExamplePlan(graph);
  ExpectGolden("written", ToDot(graph));
  ExpectGolden("closed_dark", ToDot(graph, {.depth = 1,
                                            .color_by = ColorBy::kMemory,
                                            .direction = DotOptions::Direction::kRight,
                                            .theme = DotOptions::Theme::kDark}));
  ExpectGolden("plan_timed", ToDot(graph, plan, {.color_by = ColorBy::kTime, .step_seconds = {2e-3, 5e-5}}));
  ExpectGolden("plan_full", ToDot(graph, plan, {.detail = Detail::kFull}));
}

TEST(DotTest, F35NamesAppearAsWrittenWithOneNodeEach) {
  // Each name, and how SVG spells what a reader should see.
  const std::vector<std::pair<std::string, std::string>> names = {
      {R"(say "hi")", "say &quot;hi&quot;"},
      {R"(end\)", R"(end\)"},
      {R"(a\N)", R"(a\N)"},
      {R"(b\n\l\G)", R"(b\n\l\G)"},
      {"{x|<y>}", "{x|&lt;y&gt;}"},
      {"p -> q; r", "p &#45;&gt; q; r"},
      {"line\nbreak", "break"},
      {"%s ## größe 重み 😀", "%s ## größe 重み 😀"},
      {"&amp; &lt; &#65; &", "&amp;amp; &amp;lt; &amp;#65; &amp;"},
      {std::string("nul\0\t\r\x7F", 7), R"(nul\x00\x09\x0D\x7F)"},
      {"\xFF\xC0\x80\xED\xA0\x80\xEF\xBF\xBF\xE2\x82", R"(\xFF\xC0\x80\xED\xA0\x80\xEF\xBF\xBF\xE2\x82)"},
  };
  GraphBuilder builder;
  Tensor sum = builder.Input("twin", {2}) + builder.Input("twin", {2}) + builder.Input(std::string(100000, 'w'), {2});
  for (const auto& [name, spelling] : names) {
    const Scope scope(name);
    sum = sum + builder.Input(name, {2});
  }
  const StaticGraph graph = builder.Finish({sum});
  const std::string svg = Svg(ToDot(graph, {.fold_repeats = false}));
  EXPECT_THAT(svg, HasSubstr(R"( a\N f32[2]">)"));
  EXPECT_EQ(Count(svg, ">twin</text>"), 2);
  EXPECT_EQ(Count(svg, "www…</text>"), 1);
  // Once for the tensor and once for the scope.
  for (const auto& [name, spelling] : names) EXPECT_EQ(Count(svg, ">" + spelling + "</text>"), 2) << spelling;
}

Module Block() { return Sequential(Linear(4), Relu); }

class ModelDotTest : public testing::Test {
 protected:
  OnDevice on_reference_{Device::Reference()};
  Module model_ = Sequential(Linear(4).Named("stem"), Sequential(Block(), Block(), Block()).Named("blocks"),
                             Linear(2).Named("head"));
  Tensor x_ = Ones({5, 3}).SetName("x");
};

TEST_F(ModelDotTest, FoldsRepeatsAndClosesScopes) {
  EXPECT_EQ(CountBoxes(ToDot(model_, {x_}, {.fold_repeats = false}), "matmul"), 5);
  const std::string folded = ToDot(model_, {x_});
  EXPECT_EQ(CountBoxes(folded, "matmul"), 3);
  EXPECT_THAT(Svg(folded), HasSubstr("×3"));
  EXPECT_EQ(CountBoxes(folded, "copy"), 0);

  const std::string closed = ToDot(model_, {x_}, {.depth = 1});
  EXPECT_EQ(CountBoxes(closed, "matmul"), 0);
  EXPECT_THAT(closed, HasSubstr(R"(blocks\n6 ops)"));
}

TEST_F(ModelDotTest, FoldsNoScopesThatDifferOrHaveAnOpBetweenThem) {
  for (const Module& model : {Sequential(Linear(3), Linear(4), Linear(5)), Sequential(Linear(3), Relu, Linear(3))}) {
    EXPECT_THAT(ToDot(model, {x_}), Not(HasSubstr("×")));
  }
}

TEST_F(ModelDotTest, FocusKeepsWhatLiesWithinTheRadius) {
  const auto focus = [&](const std::string& on, int radius) {
    return ToDot(model_, {x_}, {.focus = on, .radius = radius});
  };
  EXPECT_THAT(focus("blocks/1", 0),
              AllOf(HasSubstr("blocks.1.0.weight"), Not(HasSubstr("blocks.0")), Not(HasSubstr("head"))));
  EXPECT_EQ(CountBoxes(focus("head.weight", 0), "matmul"), 0);
  EXPECT_EQ(CountBoxes(focus("head.weight", 1), "matmul"), 1);
  EXPECT_EQ(CountBoxes(focus("head.weight", 1), "relu"), 0);
  EXPECT_EQ(CountBoxes(focus("head.weight", 2), "relu"), 1);
  EXPECT_THAT([&] { focus("bloc", 1); }, ThrowsMessage<Error>(HasSubstr("'bloc'")));
}

TEST_F(ModelDotTest, DrawsEveryOutput) {
  const Module fork = [](const Tensor& x) {
    const Tensor y = Relu(x);
    return std::vector<Tensor>{x, y.Transpose(), y, y};
  };
  for (const char* stage : {"written", "compiled"}) {
    const std::string dot = ToDot(fork, {x_}, {.stage = stage});
    EXPECT_EQ(Count(dot, R"([label="output" tooltip=)"), 4) << dot;
  }
}

TEST_F(ModelDotTest, DrawingChangesNoStatistics) {
  const Module norm = BatchNorm1d();
  EXPECT_THAT(ToDot(norm, {x_}), HasSubstr("updates running_mean"));
  EXPECT_THAT(norm.tensor("running_mean").ToVector(), testing::Each(0));
}

TEST_F(ModelDotTest, DrawsTheTapeAndColoursByGradient) {
  const Tensor loss = SumTo(model_(x_), {}).SetName("loss");
  const std::string tape = ToDot(loss, {.fold_repeats = false});
  EXPECT_EQ(CountBoxes(tape, "matmul"), 5);
  EXPECT_THAT(Svg(tape), AllOf(HasSubstr(">stem.weight<"), HasSubstr("dot_test.cc:")));

  EXPECT_THROW(ToDot(model_, {x_}, {.color_by = ColorBy::kGradient}), Error);
  loss.Backward();
  // Each of the five rows adds 1 to the gradient of the last bias.
  EXPECT_THAT(ToDot(model_, {x_}, {.color_by = ColorBy::kGradient}), HasSubstr(R"(head.bias\nf32[2]\n5")"));
}

TEST_F(ModelDotTest, RefusesOptionsThatDoNotFit) {
  EXPECT_THAT([&] { ToDot(model_, {x_}, {.stage = "polish"}); }, ThrowsMessage<Error>(HasSubstr("no pass 'polish'")));
  EXPECT_THROW(ToDot(model_, {x_}, {.depth = -1}), Error);
  EXPECT_THROW(ToDot(model_, {x_}, {.color_by = ColorBy::kTime}), Error);
  EXPECT_THROW(ToDot(model_, {x_}, {.stage = "compiled", .color_by = ColorBy::kTime, .step_seconds = {1}}), Error);
  EXPECT_THROW(ToDot(model_(x_), {.stage = "compiled"}), Error);
  EXPECT_THROW(ToDot(x_), Error);
  EXPECT_THROW(ToDot(symbolic::Graph(), dot::ExamplePlan(dot::ExampleGraph())), Error);
}

TEST(DotTest, GraphvizAcceptsATrainingStepAtEveryStage) {
  const Module model = Sequential(Conv2d(4, 3), BatchNorm2d(), Relu, MaxPool2d(2), Flatten(), Linear(3));
  Sgd optimizer(model, {.momentum = 0.9});
  auto step = Compile([&](const Tensor& x, const Tensor& y) {
    Tensor loss = CrossEntropy(model(x), y).SetName("loss");
    optimizer.Minimize(loss);
    return loss;
  });
  step(Ones({2, 1, 6, 6}), Zeros({2}, {kInt64}));

  std::vector<std::string> stages = {"written", "compiled"};
  for (const std::string_view pass : compiler::PassNames()) stages.emplace_back(pass);
  for (const std::string& stage : stages) {
    SCOPED_TRACE(stage);
    EXPECT_THAT(Svg(ToDot(step, {.stage = stage})), AllOf(HasSubstr("stroke-dasharray"), HasSubstr(">sgd<")));
    const std::string forward = ToDot(step, {.stage = stage, .backward = false});
    EXPECT_THAT(forward, AllOf(Not(HasSubstr("dashed")), Not(HasSubstr("label=\"sgd"))));
    EXPECT_EQ(CountBoxes(forward, "loss"), 1);
  }
  EXPECT_THAT(ToDot(step, {.stage = "compiled"}), HasSubstr("fused kernel"));
  EXPECT_THAT(ToDot(step, {.stage = "lower"}), Not(HasSubstr("fused kernel")));
  EXPECT_THAT(Svg(ToDot(step, {.stage = "compiled", .detail = Detail::kFull})), HasSubstr("at arena + "));
}

TEST(DotTest, FoldsAVeryLongChain) {
  GraphBuilder builder;
  Tensor x = builder.Input("x", {2}, {.device = Device::Reference()});
  for (int i = 0; i < 50000; ++i) {
    const Scope scope(absl::StrCat("block", i));
    x = Relu(x + x);
  }
  const std::string dot = ToDot(builder.Finish({x}));
  EXPECT_EQ(CountBoxes(dot, "relu"), 1);
  EXPECT_THAT(dot, HasSubstr("×50000"));
}

}  // namespace
}  // namespace nnc
