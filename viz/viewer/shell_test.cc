// The window's own parts, around panels that are the tests'. tests/viewer has them with the real panels and real runs.

#include "viz/viewer/shell.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <limits>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "nnc/core/error.h"
#include "tests/support/fuzz.h"
#include "viz/record/socket.h"
#include "viz/viewer/editor.h"
#include "viz/viewer/harness.h"

namespace nnc::viewer {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;
using RunState = record::Status::State;

class TestPanel : public Panel {
 public:
  TestPanel(PanelId id, std::function<void()> draw) : Panel(id), draw_(std::move(draw)) {}
  void Draw() override { draw_(); }

 private:
  std::function<void()> draw_;
};

PanelMaker Drawing(const std::function<void()>& draw = [] {}) {
  return [=](State&, Commands&) {
    std::vector<std::unique_ptr<Panel>> panels;
    panels.push_back(std::make_unique<TestPanel>(PanelId::kInspector, draw));
    return panels;
  };
}

// An input, and then one relu in each scope.
record::Program Chain(int id, const std::vector<std::string>& scopes) {
  record::Program program = {.id = id};
  record::Graph& graph = program.graph;
  const Layout layout = Layout::Contiguous({4});
  graph.files = {"model.cc"};
  graph.types = {{.name = "relu"}};
  graph.values = {{.layout = layout, .name = "x"}};
  for (int i = 0; i < scopes.size(); ++i) {
    graph.scopes.push_back({.name = scopes[i]});
    graph.ops.push_back(
        {.operands = {{i, layout}}, .first_result = i + 1, .result_count = 1, .scope = i, .file = 0, .line = 7 + i});
    graph.values.push_back({.kind = record::Value::Kind::kResult, .layout = layout, .producer = i});
  }
  return program;
}

// Ten steps, of which 2 and 6 are sampled. From step 5 on, the scope "left" is gone and "head" has other ids.
std::unique_ptr<analysis::Run> Recorded() {
  std::vector<record::Record> records = {record::RunInfo{.name = "test"}, Chain(0, {"left", "head"}),
                                         Chain(1, {"head"})};
  for (int step = 0; step < 10; ++step) {
    const int program = step >= 5;
    if (step % 4 == 2) {
      const record::Sample head = {.value = 2 - program, .statistics = {.count = 4, .mean = 0.25 * step}};
      records.emplace_back(record::Samples{step, program, {head}});
    }
    records.emplace_back(record::Progress{.step = step, .program = program, .loss = 10.5 - step});
  }
  return analysis::Run::Of(std::move(records));
}

fs::path EmptyFolder() {
  const fs::path folder = fs::path(testing::TempDir()) / testing::UnitTest::GetInstance()->current_test_info()->name();
  fs::remove_all(folder);
  fs::create_directories(folder);
  fs::permissions(folder, fs::perms::owner_all);
  return folder;
}

void Pick(Harness& ui, ImGuiKeyChord opener, std::string_view text) {
  ui.Press(opener);
  ui.Type(text);
  ui.Press(ImGuiKey_Enter);
}

TEST(Theme, AllTextHasAContrastOfFourAndAHalf) {
  for (const Theme& theme : {DarkTheme(), LightTheme()}) {
    std::vector<Color> backgrounds = {theme.canvas, theme.panel, theme.raised, theme.hovered, theme.selected};
    for (const Color ink : {theme.text, theme.secondary, theme.accent, theme.failure, theme.warning}) {
      for (const Color background : backgrounds) EXPECT_GE(Contrast(ink, background), 4.5) << std::hex << ink;
      EXPECT_GE(Contrast(ink, Mix(theme.panel, ink, 0.12f)), 4.5) << "on a chip, " << std::hex << ink;
    }
    for (const Color fill : {theme.accent, theme.failure, theme.warning})
      EXPECT_GE(Contrast(theme.on_accent, fill), 4.5);
    for (const Theme::Family& family : theme.families) {
      EXPECT_GE(std::min(Contrast(theme.text, family.fill), Contrast(theme.secondary, family.fill)), 4.5);
    }
    EXPECT_GE(Contrast(theme.edge, theme.canvas), 3);
  }
  EXPECT_NEAR(Contrast(IM_COL32_WHITE, IM_COL32(0x76, 0x76, 0x76, 0xFF)), 4.54, 0.01);
  for (int i = 0; i <= 20; ++i) {
    const double t = i / 20.0;
    EXPECT_GE(Contrast(TextOn(MapColor(ColorMap::kViridis, t)), MapColor(ColorMap::kViridis, t)), 4.5);
  }
  EXPECT_EQ(MapColor(ColorMap::kViridis, 7), IM_COL32(0xFD, 0xE7, 0x25, 0xFF));
  EXPECT_EQ(MapColor(ColorMap::kDiverging, std::nan("")), CurrentTheme().failure);
}

TEST(Text, V11NamesAreShownAsTheyAre) {
  const std::vector<std::pair<std::string, std::string>> names = {
      {"100%s %n", "100%s %n"},           {"a##b###c", "a##b###c"},
      {"\"q\" <b> \\n", "\"q\" <b> \\n"}, {"größe слой ∇", "größe слой ∇"},
      {"层😀x", "\\u5C42\\U0001F600x"},   {std::string("a\0b\n\xFF", 5), "a\\x00b\\x0A\\xFF"}};
  Harness ui(Drawing([&] {
    for (const auto& [name, shown] : names) {
      Text(name);
      Button(name);
      Chip(name);
    }
  }));
  ui.Open(Recorded());
  for (const auto& [name, shown] : names) {
    EXPECT_EQ(std::ranges::count(ui.Texts(), shown, &DrawnText::text), 3) << shown << " in\n" << ui.Dump();
  }
}

TEST(Text, WhatDoesNotFitEndsInAnEllipsisAndHasATooltip) {
  const std::string name = "start" + std::string(1 << 20, 'x') + "end";
  Harness ui(Drawing([&] {
    Text(name);
    Text(name, {.keep_end = true});
    Text("one two three four five six", {}, 60);
    Property(name, name);
    Chip(name);
    Banner(name.substr(0, 200), Tone::kWarning);
  }));
  ui.Open(Recorded());
  EXPECT_THAT(ui.Flaws(), IsEmpty());
  EXPECT_TRUE(ui.Find("start")->text.ends_with("x…"));
  EXPECT_TRUE(ui.Find("xend")->text.starts_with("…x"));
  ui.MoveTo(ui.Find("one t")->center());
  EXPECT_TRUE(ui.Until([&] { return ui.Shows("one two three four five six"); }));
}

TEST(Text, NumbersReadWell) {
  EXPECT_EQ(FormatCount(999), "999");
  EXPECT_EQ(FormatCount(-123456), "-123,456");
  EXPECT_EQ(FormatCount(std::numeric_limits<int64_t>::min()), "-9,223,372,036,854,775,808");
  EXPECT_EQ(FormatNumber(-std::numeric_limits<double>::infinity()), "-Inf");
  EXPECT_EQ(ProvenanceText(1204, true), "step 1,204 · recomputed");
}

TEST(Flaws, V15TheCheckSeesEachKindOfFlaw) {
  std::function<void(ImDrawList*, ImVec2)> draw = [](ImDrawList*, ImVec2) {};
  Harness ui(Drawing([&] { draw(ImGui::GetWindowDrawList(), ImGui::GetCursorScreenPos()); }));
  ImFont* default_font = ImGui::GetIO().Fonts->AddFontDefault();
  ui.Open(Recorded());
  const auto flaws_of = [&](const std::function<void(ImDrawList*, ImVec2)>& picture) {
    draw = picture;
    ui.Settle();
    return ui.Flaws();
  };
  EXPECT_THAT(flaws_of([](ImDrawList* list, ImVec2 at) { DrawText(list, at, std::string(80, 'M')); }),
              ElementsAre(HasSubstr("is clipped")));
  for (const bool is_covered : {false, true}) {
    const auto flaws = flaws_of([=](ImDrawList* list, ImVec2 at) {
      DrawText(list, at, "under");
      if (is_covered) list->AddRectFilled(at, {at.x + 90, at.y + 30}, IM_COL32_BLACK, kCorner);
      DrawText(list, {at.x + 9, at.y + 3}, "over");
    });
    EXPECT_EQ(flaws.size(), is_covered ? 0 : 1);
    EXPECT_EQ(ui.Shows("under"), !is_covered);
  }
  EXPECT_THAT(
      flaws_of([&](ImDrawList* list, ImVec2 at) { list->AddText(default_font, 13, at, IM_COL32_WHITE, "demo"); }),
      ElementsAre(HasSubstr("ProggyClean")));
  EXPECT_THAT(flaws_of([](ImDrawList*, ImVec2) {
                for (int line = 0; line < 200; ++line) Text("scrolls");
              }),
              IsEmpty());
}

TEST(Table, DrawsOnlyTheRowsInSightAndTakesClicksAndKeys) {
  TableOptions::Sort sort;
  int selected = -1;
  int opened = -1;
  int drawn = 0;
  Harness ui(Drawing([&] {
    drawn = 0;
    const TableEvent event = Table("rows", {{"Name"}, {"Size", 64, true}},
                                   {.rows = 100'000, .selected = selected, .sort = &sort}, [&](int row) {
                                     ++drawn;
                                     Cell("row " + std::to_string(row));
                                     Cell(FormatCount(row));
                                   });
    if (event.chosen >= 0) selected = event.chosen;
    if (event.opened >= 0) opened = event.opened;
  }));
  ui.Open(Recorded());
  EXPECT_LT(drawn, 40);
  ui.Press(ImGuiKey_DownArrow);
  EXPECT_EQ(selected, -1) << "its panel has no focus";
  ui.Click("row 3");
  ui.Press(ImGuiKey_DownArrow);
  ui.Press(ImGuiKey_Enter);
  EXPECT_EQ(std::pair(selected, opened), std::pair(4, 4));
  ui.Click("Size");
  EXPECT_EQ(std::pair(sort.column, sort.descending), std::pair(1, true));
  ui.Press(ImGuiMod_Shift | ImGuiKey_S);
  EXPECT_FALSE(sort.descending);
  selected = 70'000;
  ui.Settle();
  EXPECT_TRUE(ui.Shows("row 70000"));
  EXPECT_THAT(ui.Flaws(), IsEmpty());
}

TEST(Shell, ThePaletteRunsCommandsAndKeysStayOutOfItsField) {
  Harness ui(Drawing());
  ui.Open(Recorded());
  ui.Press(ImGuiMod_Ctrl | ImGuiKey_K);
  for (const ImGuiKey key : {ImGuiKey_S, ImGuiKey_H, ImGuiKey_O, ImGuiKey_W, ImGuiKey_Space, ImGuiKey_7}) ui.Press(key);
  EXPECT_EQ(ui.state().focus(), PanelId::kGraph);
  ui.Press(ImGuiKey_Backspace);
  ui.Type("mem");
  EXPECT_TRUE(ui.Shows("show mem")) << ui.Dump();
  ui.Press(ImGuiKey_Enter);
  EXPECT_EQ(ui.state().focus(), PanelId::kMemory);
  Pick(ui, ImGuiMod_Ctrl | ImGuiKey_K, "dark light");
  EXPECT_FALSE(CurrentTheme().is_dark);
  ui.Press(ImGuiMod_Shift | ImGuiKey_Slash);
  EXPECT_TRUE(ui.Shows("Jump between value and gradient"));
  EXPECT_THAT(ui.Flaws(), IsEmpty());
  ui.Press(ImGuiKey_Escape);
  EXPECT_FALSE(ui.Shows("Jump between value and gradient"));
}

TEST(Shell, SearchSelectsAndHistoryGoesBothWays) {
  Harness ui(Drawing());
  ui.Open(Recorded());
  ui.Press(ImGuiKey_Home);
  // All in one frame, as when the viewer is slower than the typist.
  ui.Type("/left op:relu");
  ui.Press(ImGuiKey_Enter);
  EXPECT_EQ(ui.state().place().path, "left/relu");
  EXPECT_TRUE(ui.state().IsExpanded(ui.state().index().GroupOf(ui.state().selection())));
  Pick(ui, ImGuiKey_Slash, "head/relu");
  ui.Press(ImGuiMod_Alt | ImGuiKey_LeftArrow);
  EXPECT_EQ(ui.state().place().path, "left/relu");
  ui.Press(ImGuiMod_Alt | ImGuiKey_RightArrow);
  ui.Press(ImGuiMod_Ctrl | ImGuiKey_C);
  EXPECT_EQ(ui.clipboard(), "head/relu");
  ui.Run("selection.clear");
  ui.Press(ImGuiMod_Alt | ImGuiKey_LeftArrow);
  EXPECT_EQ(ui.state().place().path, "head/relu");
}

TEST(Shell, TheCursorGoesBySampledStepsAndByTheScrubber) {
  Harness ui(Drawing());
  ui.Open(Recorded());
  ui.Press(ImGuiKey_LeftBracket);
  EXPECT_EQ(ui.state().cursor(), 6);
  EXPECT_TRUE(ui.Shows("4.5")) << "the loss of that step";
  ui.Press(ImGuiKey_LeftBracket);
  ui.Press(ImGuiMod_Shift | ImGuiKey_RightBracket);
  EXPECT_EQ(ui.state().cursor(), 3);
  ui.Press(ImGuiKey_End);
  EXPECT_TRUE(ui.state().following());
  ui.Drag({800, 20}, {0, 20});
  EXPECT_EQ(ui.state().cursor(), 0);
  Pick(ui, ImGuiMod_Ctrl | ImGuiKey_G, "7");
  EXPECT_EQ(ui.state().cursor(), 7);
}

TEST(Shell, V16TheSelectionAndWatchesOutlastTheirGraph) {
  Harness ui(Drawing());
  ui.Open(Recorded());
  ui.Press(ImGuiKey_Home);
  Pick(ui, ImGuiKey_Slash, "head/relu");
  ui.Press(ImGuiKey_W);
  EXPECT_EQ(ui.state().selection(), Item::Op(1));
  ui.Press(ImGuiKey_End);
  EXPECT_EQ(ui.state().selection(), Item::Op(0));
  EXPECT_TRUE(ui.Shows("mean 1.5") && ui.Shows("step 6 · sampled")) << ui.Dump();

  ui.Press(ImGuiKey_Home);
  Pick(ui, ImGuiKey_Slash, "left/relu");
  ui.Press(ImGuiKey_End);
  EXPECT_FALSE(ui.state().selection());
  EXPECT_TRUE(ui.Shows("left/relu is not in this step's graph"));
  EXPECT_THAT(ui.state().sent_watch().paths, ElementsAre("head/relu", "left/relu"));
  ui.Press(ImGuiKey_Home);
  EXPECT_EQ(ui.state().selection(), Item::Op(0));
}

TEST(Shell, SteersALiveRunAndOutlivesIt) {
  const fs::path folder = EmptyFolder();
  record::Listener listener(folder / "mnist-42.sock");
  Harness ui(Drawing(), {.surroundings = {.list_live_runs = [&] { return record::LiveRuns(folder); }}});
  ASSERT_TRUE(ui.Shows("process 42")) << ui.Dump();
  EXPECT_THAT(ui.Flaws(), IsEmpty());
  ui.Press(ImGuiKey_Enter);
  EXPECT_TRUE(ui.Shows("Waiting for the run's next step"));

  // Those before the last only asked whether the run is alive.
  std::optional<record::Connection> viewer;
  while (auto next = listener.Accept()) viewer = std::move(next);
  ASSERT_TRUE(viewer);
  const auto send = [&](const record::Record& record) {
    viewer->Send(std::make_shared<record::Frame>(record::Encode(record)));
  };
  const auto receive = [&] {
    std::optional<record::Request> request;
    EXPECT_TRUE(ui.Until([&] { return (request = viewer->ReceiveRequest()).has_value(); }));
    return request.value();
  };
  send(record::RunInfo{.name = "mnist"});
  send(Chain(0, {"head"}));
  send(record::Progress{.step = 1204, .loss = 0.5});
  send(record::Status{.step = 1205, .dropped = 3});
  ASSERT_TRUE(ui.Until([&] { return ui.Shows("3 dropped") && ui.Shows("1,204") && ui.Shows("Running"); }));

  Pick(ui, ImGuiKey_Slash, "head/relu");
  EXPECT_THAT(std::get<record::Watch>(receive()).paths, ElementsAre("head/relu"));
  ui.Press(ImGuiKey_Space);
  EXPECT_EQ(std::get<record::Control>(receive()), record::Control::kPause);
  EXPECT_TRUE(ui.Shows("Pausing…"));
  send(record::Status{.state = RunState::kPaused, .step = 1205});
  EXPECT_TRUE(ui.Until([&] { return ui.Shows("Paused"); }));
  EXPECT_TRUE(std::isinf(ui.shell().seconds_to_sleep())) << "nothing wakes it while the run is paused";
  ui.Press(ImGuiKey_Period);
  EXPECT_EQ(std::get<record::Control>(receive()), record::Control::kRunOneStep);
  ui.Press(ImGuiKey_Space);
  EXPECT_EQ(std::get<record::Control>(receive()), record::Control::kResume);

  viewer.reset();
  EXPECT_TRUE(ui.Until([&] { return ui.Shows("Lost"); }));
  EXPECT_FALSE(ui.shell().commands().IsEnabled("run.pause"));
  EXPECT_EQ(ui.state().selection(), Item::Op(0));
  EXPECT_THAT(ui.Flaws(), IsEmpty());
}

TEST(Shell, AFileThatDoesNotOpenIsExplainedAndTheRunStays) {
  const fs::path folder = EmptyFolder();
  std::ofstream(folder / "notes.txt") << "not a recording";
  Harness ui(Drawing());
  ui.Open(Recorded());
  ui.Press(ImGuiMod_Ctrl | ImGuiKey_O);
  ui.Type((folder / "no").string());
  ui.Press(ImGuiKey_Tab);
  ui.Press(ImGuiKey_Enter);
  const auto is_failure = [](const DrawnText& text) { return text.color == CurrentTheme().failure; };
  EXPECT_TRUE(std::ranges::any_of(ui.Texts(), is_failure)) << ui.Dump();
  EXPECT_THAT(ui.Flaws(), IsEmpty());
  EXPECT_EQ(ui.state().run().info().name, "test");
  EXPECT_THAT(ui.state().recent_files, IsEmpty());
}

TEST(Shell, TheGraphHasHalfTheWindowAndSplittersAreRemembered) {
  const fs::path file = EmptyFolder() / "nnc/viewer.json";
  const auto area = [](Harness& ui) {
    const ImVec4 graph = ui.shell().AreaOf(PanelId::kGraph);
    return (graph.z - graph.x) * (graph.w - graph.y);
  };
  for (const ImVec2 size : {ImVec2(1280, 720), ImVec2(1920, 1080)}) {
    Harness ui(Drawing(), {.size = size});
    ui.Open(Recorded());
    EXPECT_GE(area(ui), size.x * size.y / 2);
    ui.Drag({ui.shell().AreaOf(PanelId::kGraph).x + 1, 300}, {333, 300});
    ui.Click("Memory");
    ui.state().recent_files = {"/a \"b\".nncr", "/\xFF"};
    SavePreferences(ui.shell().preferences(), file);
  }
  Harness ui(Drawing(), {.preferences = LoadPreferences(file)});
  ui.Open(Recorded());
  EXPECT_EQ(ui.shell().AreaOf(PanelId::kOutline).z, 333);
  EXPECT_EQ(ui.shell().AreaOf(PanelId::kMemory).w, 720);
  EXPECT_THAT(ui.state().recent_files, ElementsAre("/a \"b\".nncr"));
  ui.Press(ImGuiKey_Z);
  EXPECT_EQ(area(ui), 1280 * 680);

  std::string text;
  std::getline(std::ifstream(file), text);
  const auto counts = test::Fuzz(text, [&](const std::string& bytes) {
    std::ofstream(file) << bytes;
    LoadPreferences(file);
  });
  EXPECT_GT(counts.refused, 0);
}

TEST(Editor, GetsOnlyFilesUnderTheSourceRoot) {
  const fs::path folder = fs::canonical(EmptyFolder());
  std::vector<std::string> opened;
  const auto edit = [&](const fs::path& file, int line) {
    opened.push_back(file.string() + ":" + std::to_string(line));
  };
  Harness ui(Drawing(), {.surroundings = {.source_root = folder, .edit = edit}});
  ui.Open(Recorded());
  Pick(ui, ImGuiKey_Slash, "head/relu");
  ui.Press(ImGuiKey_O);
  EXPECT_TRUE(ui.Shows("is not under")) << ui.Dump();
  std::ofstream(folder / "model.cc") << "";
  ui.Press(ImGuiKey_O);
  EXPECT_THAT(opened, ElementsAre((folder / "model.cc:7").string()));
}

TEST(Editor, AFileNameIsOneArgumentWhateverItHolds) {
  EXPECT_THAT(EditorCommand("vim", "/a b; $(c) {line}.cc", 3), ElementsAre("vim", "+3", "/a b; $(c) {line}.cc"));
  EXPECT_THAT(EditorCommand("'/my apps/code'  -r", "/a.cc", 3),
              ElementsAre("/my apps/code", "-r", "--goto", "/a.cc:3"));
  EXPECT_THAT(EditorCommand("ed -l{line} {file}", "/a.cc", 3), ElementsAre("ed", "-l3", "/a.cc"));
  EXPECT_THAT(EditorCommand("vim", "-c", 3), Contains((fs::current_path() / "-c").string()));
  EXPECT_THAT([] { EditorCommand(" ", "/a.cc", 3); }, ThrowsMessage<Error>(HasSubstr("NNC_EDITOR")));
}

}  // namespace
}  // namespace nnc::viewer
