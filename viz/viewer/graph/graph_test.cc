#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "viz/bench/large_program.h"
#include "viz/layout/examples.h"
#include "viz/viewer/graph/graph_panel.h"
#include "viz/viewer/harness.h"

namespace nnc::viewer {
namespace {

using layout::Transformer;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

constexpr PanelId kGraph = PanelId::kGraph;
constexpr PanelId kOutline = PanelId::kOutline;

class Ui : public Harness {
 public:
  explicit Ui(record::Program program, std::vector<record::Record> more = {}, const layout::Graphviz& graphviz = {},
              const Options& options = {})
      : Harness([&](State& state, Commands& commands) { return MakeGraphPanelsWith(state, commands, graphviz); },
                options) {
    more.insert(more.begin(), {record::RunInfo{.name = "test"}, std::move(program), record::Progress{}});
    Open(analysis::Run::Of(std::move(more)));
  }

  GraphPanel& graph() { return static_cast<GraphPanel&>(*shell().panel(kGraph)); }
  const Picture& picture() { return graph().picture(); }
  Item Named(std::string_view path) { return state().index().Find(path); }
  const std::string& selected() { return state().place().path; }
  void Select(std::string_view path) {
    state().Select(Named(path));
    Settle();
  }
  int CardOf(std::string_view path) { return picture().CardOf(Named(path)); }
  Box BoxOf(std::string_view path) { return graph().camera().ToScreen(picture().scene.cards[CardOf(path)].box); }
  ImVec2 TitleOf(std::string_view path) { return ToImGui(BoxOf(path).min + Point{48, 14} * graph().camera().zoom); }
  bool IsOpen(std::string_view path) { return picture().scene.cards[CardOf(path)].open; }
  // As a card of its own, wholly in the viewport and at a readable size.
  bool IsInSight(std::string_view path) {
    return CardOf(path) != kNone && picture().scene.cards[CardOf(path)].node == picture().tree->NodeOf(Named(path)) &&
           graph().viewport().Holds(BoxOf(path)) && graph().camera().zoom >= kDetailZoom;
  }
  template <typename Predicate>
  std::vector<std::string> CardsWhere(Predicate holds) {
    std::vector<std::string> paths;
    for (int card = 0; const Marks::Card& mark : graph().marks().cards) {
      const Item item = picture().tree->ItemOf(picture().scene.cards[card++].node);
      if (holds(mark)) paths.push_back(state().index().path(item));
    }
    return paths;
  }
};

int OpAt(const record::Program& program, std::string_view path) {
  const std::vector<std::string> paths = record::Paths(program.graph).ops;
  return std::ranges::find(paths, path) - paths.begin();
}

int ResultAt(const record::Program& program, std::string_view path) {
  return program.graph.ops[OpAt(program, path)].first_result;
}

MATCHER_P(IsAt, point, "") { return std::abs(arg.x - point.x) < 0.1f && std::abs(arg.y - point.y) < 0.1f; }

TEST(Graph, TheFirstViewShowsTheWholeModelReadablyWithOneBlockOpen) {
  Ui ui(Transformer(12), {}, {}, {.size = {1600, 1000}});
  for (const char* path : {"tokens", "block0/norm", "block0/mlp", "cross_entropy"})
    EXPECT_TRUE(ui.IsInSight(path)) << path;
  for (const char* text : {"block ×12", "11 more", "8×16", "weight 8×16", "loss", "contraction"}) {
    EXPECT_TRUE(ui.Shows(text, kGraph)) << text << " is not in\n" << ui.Dump(kGraph);
  }
  EXPECT_FALSE(ui.graph().minimap());
  EXPECT_THAT(ui.Flaws(), IsEmpty());
}

TEST(Graph, DoubleClickExpandsInPlaceWithinATransition) {
  Ui ui(Transformer(12));
  ui.Press(ImGuiMod_Shift | ImGuiKey_Escape);
  for (const char* path : {"block0..block11", "block1", "block1/attention"}) {
    ASSERT_FALSE(ui.IsOpen(path));
    const Point corner = ui.BoxOf(path).min;
    ui.Click(ui.TitleOf(path), 2);
    EXPECT_TRUE(ui.IsOpen(path)) << path;
    EXPECT_THAT(ui.BoxOf(path).min, IsAt(corner)) << path;
    EXPECT_EQ(ui.selected(), path);
  }
  const Point corner = ui.BoxOf("block1").min;
  ui.Click(ui.TitleOf("block1"), 2);
  EXPECT_FALSE(ui.IsOpen("block1"));
  EXPECT_THAT(ui.BoxOf("block1").min, IsAt(corner));

  ui.shell().Run("graph.expand");
  ui.Frame();
  EXPECT_TRUE(ui.graph().is_busy());
  for (int frame = 0; frame < 9; ++frame) ui.Frame();
  EXPECT_FALSE(ui.graph().is_busy()) << "after 150 ms";
}

TEST(Graph, DragPansAndTheWheelZoomsAtThePointer) {
  Ui ui(Transformer(12));
  const Point start = ui.BoxOf("head").center();
  const Point end = start + Point{-60, 40};
  ui.Drag(ToImGui(start), ToImGui(end));
  EXPECT_THAT(ui.BoxOf("head").center(), IsAt(end));
  EXPECT_EQ(ui.selected(), "");

  const Point pointer = {std::floor(end.x), std::floor(end.y)};
  const Camera before = ui.graph().camera();
  ui.Wheel(ToImGui(pointer), 4);
  EXPECT_GT(ui.graph().camera().zoom, 2 * before.zoom);
  EXPECT_THAT(ui.graph().camera().ToScene(pointer), IsAt(before.ToScene(pointer)));

  const std::optional<Camera> map = ui.graph().minimap();
  ASSERT_TRUE(map);
  ui.Click(ToImGui(map->ToScreen(ui.picture().scene.cards[ui.CardOf("tokens")].box.center())));
  EXPECT_TRUE(ui.IsInSight("tokens"));

  ui.Press(ImGuiKey_F);
  EXPECT_TRUE(ui.IsInSight("tokens") && ui.IsInSight("head"));
  ui.Press(ImGuiKey_Minus);
  EXPECT_TRUE(ui.Shows("embedding", kGraph));
  EXPECT_FALSE(ui.Shows("weight", kGraph));
  EXPECT_THAT(ui.Flaws(), IsEmpty());
  ui.Wheel(ToImGui(ui.graph().viewport().center()), -6);
  EXPECT_FALSE(ui.Shows("embedding", kGraph));
}

TEST(Graph, AClickSelectsAnOpAParameterOrAnEdgesValue) {
  Ui ui(Transformer(2));
  ui.Press(ImGuiMod_Shift | ImGuiKey_Escape);
  ui.Click("embedding", kGraph);
  EXPECT_EQ(ui.state().selection(), ui.Named("embed/embedding"));
  ui.Click("weight 8×16", kGraph);
  EXPECT_EQ(ui.selected(), "embed.weight");

  const Box repeat = ui.BoxOf("block0..block1");
  ui.Click({repeat.center().x, repeat.max.y + 12});
  EXPECT_EQ(ui.state().selection().kind, Item::Kind::kValue);
  EXPECT_EQ(ui.selected(), "block1/add#2");
  EXPECT_FALSE(ui.IsOpen("block0..block1"));
  ui.Click(ToImGui(ui.graph().viewport().min + Point{20, 20}));
  EXPECT_EQ(ui.selected(), "");

  ui.MoveTo(ui.TitleOf("head"));
  for (int frame = 0; frame < 40; ++frame) ui.Frame();
  EXPECT_EQ(ui.state().hovered(), ui.Named("head/matmul"));
  EXPECT_TRUE(ui.Shows("f32[8, 16]"));
}

TEST(Graph, KeysWalkTheGraph) {
  Ui ui(Transformer(3));
  ui.Press(ImGuiMod_Shift | ImGuiKey_Escape);
  const std::vector<std::pair<ImGuiKey, std::string>> steps = {{ImGuiKey_DownArrow, "tokens"},
                                                               {ImGuiKey_DownArrow, "embed/embedding"},
                                                               {ImGuiKey_UpArrow, "tokens"},
                                                               {ImGuiKey_RightArrow, "embed.weight"},
                                                               {ImGuiKey_DownArrow, "embed/embedding"},
                                                               {ImGuiKey_DownArrow, "block0..block2"},
                                                               {ImGuiKey_Enter, "block0..block2"},
                                                               {ImGuiKey_DownArrow, "block0"},
                                                               {ImGuiKey_RightArrow, "block1"},
                                                               {ImGuiKey_Enter, "block1"},
                                                               {ImGuiKey_DownArrow, "block1/norm/layer_norm"},
                                                               {ImGuiKey_DownArrow, "block1/attention"},
                                                               {ImGuiKey_DownArrow, "block1/add"},
                                                               {ImGuiKey_UpArrow, "block1/attention"},
                                                               {ImGuiKey_LeftArrow, "block0"},
                                                               {ImGuiKey_Escape, "block0..block2"},
                                                               {ImGuiKey_Escape, ""}};
  for (int i = 0; const auto& [key, path] : steps) {
    ui.Press(key);
    ASSERT_EQ(ui.selected(), path) << "step " << i++;
    EXPECT_TRUE(path.empty() || key == ImGuiKey_Enter || ui.graph().viewport().Meets(ui.BoxOf(path))) << path;
  }
}

TEST(Graph, ASelectionMadeElsewhereIsRevealedWithItsPass) {
  Ui ui(Transformer(12));
  ui.Select("block7/mlp/gelu");
  EXPECT_TRUE(ui.IsInSight("block7/mlp/gelu"));
  EXPECT_TRUE(ui.Shows("gelu", kOutline));
  EXPECT_FALSE(ui.Shows("gradient", kGraph));
  ui.Press(ImGuiKey_G);
  EXPECT_TRUE(ui.IsInSight(ui.selected()));
  EXPECT_TRUE(ui.Shows("matmul_backward", kGraph));
  ui.Select("optimizer/sgd#40");
  EXPECT_TRUE(ui.IsInSight("optimizer/sgd#40"));
  EXPECT_THAT(ui.Flaws(), IsEmpty());
}

TEST(Graph, V06AKernelLightsUpExactlyItsSourceOps) {
  record::Program program = Transformer(4);
  program.plan = {
      .kernels = {{.title = "fused", .ops = {OpAt(program, "block1/add#2"), OpAt(program, "block2/norm/layer_norm")}}}};
  Ui ui(program);
  ui.Select("kernel 0");
  EXPECT_THAT(ui.CardsWhere([](const Marks::Card& mark) { return mark.selected || mark.selected_inside > 0; }),
              ElementsAre("block1/add#2", "block2/norm/layer_norm"));
  EXPECT_TRUE(ui.IsInSight("block1/add#2") && ui.IsInSight("block2/norm/layer_norm"));
  EXPECT_TRUE(ui.Shows("fused away", kGraph));
}

TEST(Graph, TraceDimsWhatNeitherLeadsToTheSelectionNorFollows) {
  Ui ui(Transformer(1));
  ui.Select("block0/attention/q/matmul");
  ui.Press(ImGuiKey_T);
  const auto is_dimmed = [](const Marks::Card& mark) { return mark.dimmed; };
  EXPECT_THAT(ui.CardsWhere(is_dimmed),
              UnorderedElementsAre("block0/attention/k/matmul", "block0/attention/v/matmul", "labels"));
  ui.Press(ImGuiKey_T);
  EXPECT_THAT(ui.CardsWhere(is_dimmed), IsEmpty());
}

TEST(Graph, AFailureIsMarkedWithItsPathToTheLoss) {
  const record::Program program = Transformer(2);
  std::vector<int> path;
  for (const char* op : {"block1/mlp/gelu", "block1/mlp/down/matmul", "block1/add#2", "head/matmul", "cross_entropy"}) {
    path.push_back(ResultAt(program, op));
  }
  const record::Problem problem = {.op = OpAt(program, "block1/mlp/gelu"),
                                   .value = path[0],
                                   .element = std::numeric_limits<double>::quiet_NaN(),
                                   .path = path};
  const record::Samples mask = {
      .samples = {{.value = ResultAt(program, "embed/embedding"), .statistics = {128, 0, 0, 5}}}};
  Ui ui(program, {mask, problem});
  EXPECT_TRUE(ui.Shows("NaN starts here", kGraph)) << ui.Dump(kGraph);
  EXPECT_EQ(std::ranges::count(ui.graph().marks().wires, true, &Marks::Wire::on_path), 5);
  EXPECT_THAT(ui.CardsWhere([](const Marks::Card& mark) { return mark.trouble == Trouble::kInfinity; }),
              ElementsAre("embed/embedding"));
  ui.Press(ImGuiKey_W);
  EXPECT_THAT(ui.CardsWhere([](const Marks::Card& mark) { return mark.watched; }), ElementsAre("block1/mlp/gelu"));
  EXPECT_THAT(ui.Flaws(), IsEmpty());
}

TEST(Graph, MeasuresColourTheCardsAndAreWrittenOnThem) {
  const record::Program program = Transformer(2);
  const record::Timeline timeline = {
      .spans = {
          {.first_op = OpAt(program, "embed/embedding"), .op_count = 1, .seconds = 0.001},
          {.first_op = OpAt(program, "head/matmul"), .op_count = 1, .start = 0.001, .seconds = 0.003},
          {.first_op = OpAt(program, "head/matmul_backward.grad"), .op_count = 1, .start = 0.004, .seconds = 0.001}}};
  Ui ui(program, {timeline});
  ui.Press(ImGuiKey_C);
  EXPECT_EQ(ui.graph().marks().cards[ui.CardOf("head")].heat, 1.0f);
  EXPECT_EQ(ui.graph().marks().cards[ui.CardOf("embed")].heat, 0.25f);
  EXPECT_TRUE(ui.Shows("4 ms", kGraph));
  EXPECT_TRUE(ui.Shows("4 ms", kOutline));
  EXPECT_TRUE(ui.Shows("step 0 · sampled", kGraph));
  EXPECT_THAT(ui.Flaws(), IsEmpty());
  ui.Press(ImGuiKey_C);
  EXPECT_TRUE(ui.Shows("bytes stored", kGraph));
  ui.Press(ImGuiKey_C);
  EXPECT_TRUE(ui.Shows("No gradient has been sampled yet", kGraph));
}

TEST(Graph, V16WhatIsExpandedStaysWhereItIsWhenTheGraphChanges) {
  record::Program longer = Transformer(6);
  longer.id = 1;
  Ui ui(Transformer(5), {longer, record::Progress{.step = 1, .program = 1}});
  ui.Select("block3/mlp/gelu");
  const Point corner = ui.BoxOf("block3/mlp/gelu").min;
  ui.state().SetCursor(0);
  ui.Settle();
  EXPECT_FALSE(ui.Named("block5"));
  EXPECT_TRUE(ui.IsInSight("block3/mlp/gelu"));
  EXPECT_THAT(ui.BoxOf("block3/mlp/gelu").min, IsAt(corner));
  EXPECT_THAT(ui.CardsWhere([](const Marks::Card& mark) { return mark.selected; }), ElementsAre("block3/mlp/gelu"));
}

TEST(Graph, V11NamesAreShownAsTheyAre) {
  record::Program program = Transformer(1);
  std::ranges::find(program.graph.scopes, "mlp", &record::Scope::name)->name = "%s##\"<é\\";
  Ui ui(program);
  EXPECT_TRUE(ui.Shows("%s##\"<é\\", kGraph));
  EXPECT_TRUE(ui.Shows("%s##\"<é\\", kOutline));
}

TEST(Graph, AStepWithoutOpsSaysSo) {
  Ui ui({});
  for (const ImGuiKey key : {ImGuiKey_DownArrow, ImGuiKey_RightArrow, ImGuiKey_Enter, ImGuiKey_Escape, ImGuiKey_F})
    ui.Press(key);
  EXPECT_TRUE(ui.Shows("no forward ops", kGraph));
}

TEST(Graph, V10AHundredThousandOpsOpenNestedAndFlat) {
  for (const bool nested : {true, false}) {
    Ui ui(bench::LargeProgram(100'000, nested));
    EXPECT_LE(ui.picture().scene.cards.size(), layout::kMaxChildren);
    EXPECT_GE(ui.graph().camera().zoom, 0.45f);
    const std::string path = ui.state().index().path(Item::Op(77'777));
    ui.Select(path);
    EXPECT_TRUE(ui.IsInSight(path));
    EXPECT_LE(ui.picture().scene.cards.size(), 3 * layout::kMaxChildren);
    EXPECT_LT(ui.Texts(kOutline).size(), 120);
  }
}

TEST(Graph, V10AppearsWithGraphvizMissingOrHung) {
  for (const std::filesystem::path& program :
       {std::filesystem::path("/nonexistent"), layout::Script("hangs", "sleep 600")}) {
    Ui ui(Transformer(2), {}, {program, std::chrono::milliseconds(100)});
    ui.state().SetRun(analysis::Run::Of({record::RunInfo{}, layout::RandomProgram(60, 3)}));
    ui.graph().model().shown = static_cast<int>(layout::Shown::kBackward);
    ui.Frame();
    EXPECT_GT(ui.graph().cards_in_sight(), 0);
    ui.Settle();
    EXPECT_GT(ui.graph().orderer().counts().failed, 0);
    EXPECT_GT(ui.graph().cards_in_sight(), 0);
  }
}

TEST(Outline, OpensAndSelectsTogetherWithTheGraph) {
  Ui ui(Transformer(12));
  ui.Press(ImGuiMod_Shift | ImGuiKey_Escape);
  EXPECT_TRUE(ui.Shows("9.22K", kOutline)) << ui.Dump(kOutline);
  EXPECT_FALSE(ui.Shows("block5", kOutline));
  ui.Click("block ×12", kOutline, 2);
  ui.Click("block11", kOutline);
  EXPECT_EQ(ui.selected(), "block11");
  EXPECT_TRUE(ui.IsInSight("block11"));
  ui.Press(ImGuiKey_UpArrow);
  ui.Press(ImGuiKey_RightArrow);
  EXPECT_TRUE(ui.IsOpen("block10"));
  ui.Press(ImGuiKey_RightArrow);
  EXPECT_EQ(ui.selected(), "block10/norm/layer_norm");
  ui.Press(ImGuiKey_LeftArrow);
  ui.Press(ImGuiKey_LeftArrow);
  EXPECT_EQ(ui.selected(), "block10");
  EXPECT_FALSE(ui.IsOpen("block10"));
  EXPECT_THAT(ui.Flaws(), IsEmpty());
}

}  // namespace
}  // namespace nnc::viewer
