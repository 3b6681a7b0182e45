// The viewer with all its panels, on real runs of the demo: through ImGuiIO, and as the real program under Xvfb.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "models/io/file.h"
#include "viz/bench/large_program.h"
#include "viz/viewer/all_panels.h"
#include "viz/viewer/harness.h"

namespace nnc::viewer {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using Words = std::vector<std::string>;

constexpr const char* kDemo = "viz/examples/demo";
constexpr const char* kViewer = "viz/nnc-view";

// The tests' own runs and preferences are here, and the user's are out of reach.
const fs::path& Folder() {
  static const fs::path kFolder = [] {
    const fs::path folder = fs::path(testing::TempDir()) / "viewer";
    fs::create_directories(folder);
    fs::permissions(folder, fs::perms::owner_all);
    setenv("NNC_RUNS", folder.c_str(), 1);
    setenv("XDG_CONFIG_HOME", folder.c_str(), 1);
    setenv("XDG_CACHE_HOME", folder.c_str(), 1);
    setenv("XDG_SESSION_TYPE", "x11", 1);
    unsetenv("DISPLAY");
    unsetenv("WAYLAND_DISPLAY");
    return folder;
  }();
  return kFolder;
}

bool Eventually(const std::function<bool()>& holds) {
  for (int tries = 0; tries < 3000 && !holds(); ++tries) std::this_thread::sleep_for(std::chrono::milliseconds(20));
  return holds();
}

class Child {
 public:
  explicit Child(Words words) {
    static int count = 0;
    output_ = Folder() / (std::to_string(++count) + ".txt");
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, output_.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    if (posix_spawnp(&process_, arguments[0], &actions, nullptr, arguments.data(), environ) != 0) process_ = 0;
    posix_spawn_file_actions_destroy(&actions);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (started() && kill(process_, SIGTERM) == 0) Wait();
  }

  bool started() const { return process_ != 0; }
  std::string output() const { return io::ReadFile(output_, 1 << 20); }
  // Its exit code, or -1.
  int Wait() {
    int status = 0;
    return started() && waitpid(std::exchange(process_, 0), &status, 0) > 0 && WIFEXITED(status) ? WEXITSTATUS(status)
                                                                                                 : -1;
  }

 private:
  pid_t process_ = 0;
  fs::path output_;
};

class LiveDemo {
 public:
  explicit LiveDemo(const std::string& mode)
      : socket_(Folder() / (mode + ".sock")),
        trainer_({kDemo, "--mode", mode, "--steps", "0", "--sleep", "20", "--threads", "1", "--socket", socket_}) {
    EXPECT_TRUE(Eventually([&] { return trainer_.output().find("loss") != std::string::npos; })) << trainer_.output();
  }

  const fs::path& socket() const { return socket_; }
  void Attach(Harness& ui) const {
    ui.Open(analysis::Run::Open(socket_));
    ASSERT_TRUE(ui.Until([&] { return ui.state().has_program(); }));
  }

 private:
  fs::path socket_;
  Child trainer_;
};

// Two recordings that give every panel something to show: one fails, and the other has another model.
std::string Recording(bool fails) {
  const fs::path file = Folder() / (fails ? "failed.nncr" : "wide.nncr");
  if (fs::exists(file)) return file;
  Words command = {kDemo, "--blocks", "2", "--steps", "30", "--sample-every", "2", "--threads", "1", "--record", file};
  const Words more = fails
                         ? Words{"--plant", "nan", "--plant", "detached", "--fault-at", "25", "--watch", "adapter/log"}
                         : Words{"--hidden", "96"};
  command.insert(command.end(), more.begin(), more.end());
  Child trainer(command);
  EXPECT_EQ(trainer.Wait(), fails) << trainer.output();
  return file;
}

void Search(Harness& ui, std::string_view query) {
  ui.Press(ImGuiKey_Slash);
  ui.Type(query);
  ui.Press(ImGuiKey_Enter);
}

TEST(Viewer, V14ByKeyboardAloneSearchExpandWatchOpenTheGradientAndGoBack) {
  const LiveDemo demo("compiled");
  Harness ui(MakeAllPanels);
  demo.Attach(ui);
  State& state = ui.state();

  ui.Press(ImGuiMod_Shift | ImGuiKey_Escape);
  Search(ui, "adapter");
  const Item adapter = state.selection();
  ASSERT_EQ(state.place(), (State::Place{Item::Kind::kGroup, "adapter"}));
  EXPECT_FALSE(state.IsExpanded(adapter.id));
  ui.Press(ImGuiKey_Enter);
  EXPECT_TRUE(state.IsExpanded(adapter.id));
  EXPECT_TRUE(ui.Shows("relu", PanelId::kGraph)) << ui.Dump(PanelId::kGraph);

  Search(ui, "adapter op:relu");
  ASSERT_EQ(state.place().path, "adapter/relu");
  ui.Press(ImGuiKey_W);
  EXPECT_THAT(state.watches(), ElementsAre("adapter/relu"));
  ASSERT_TRUE(ui.Until([&] { return state.run().HistogramAt("adapter/relu").has_value(); }));
  EXPECT_EQ(state.run().SampleAt("adapter/relu")->sample.statistics.min, 0);

  const int value = state.index().ValueOf(state.selection());
  ui.Press(ImGuiKey_G);
  ASSERT_EQ(state.index().ValueOf(state.selection()), state.index().gradient(value));
  const std::string gradient = state.index().path(Item::Value(state.index().gradient(value)));
  ASSERT_TRUE(ui.Until([&] { return state.run().HistogramAt(gradient).has_value(); }));
  EXPECT_LT(state.run().SampleAt(gradient)->sample.statistics.min, 0);
  EXPECT_THAT(state.sent_watch().paths, Contains("adapter/relu"));
  ui.Press(ImGuiMod_Alt | ImGuiKey_LeftArrow);
  EXPECT_EQ(state.place().path, "adapter/relu");

  ui.Press(ImGuiKey_Space);
  ASSERT_TRUE(ui.Until([&] { return ui.Shows("Paused"); }));
  const int64_t step = state.run().status().step;
  ui.Press(ImGuiKey_Period);
  EXPECT_TRUE(ui.Until([&] { return state.run().status().step == step + 1 && ui.Shows("Paused"); }));
  EXPECT_THAT(ui.Flaws(), IsEmpty());
}

TEST(Viewer, V16AGraphThatChangesBetweenStepsKeepsItsSelectionAndWatches) {
  const LiveDemo demo("changing");
  Harness ui(MakeAllPanels);
  demo.Attach(ui);
  State& state = ui.state();
  ui.Press(ImGuiKey_Space);
  ASSERT_TRUE(ui.Until([&] { return ui.Shows("Paused"); }));
  Search(ui, "adapter/relu");
  ui.Press(ImGuiKey_W);
  state.Select(State::Place{Item::Kind::kOp, "blocks.1/relu"});
  ui.Settle();

  // Of each four steps, three skip a block and one skips the selected one.
  std::set<int> watched_ids;
  int steps_without = 0;
  for (int i = 0; i < 4; ++i) {
    const int64_t step = state.run().status().step;
    ui.Press(ImGuiKey_Period);
    ASSERT_TRUE(ui.Until([&] {
      const auto watched = state.run().HistogramAt("adapter/relu", step);
      return state.run().status().step == step + 1 && watched && watched->step == step;
    }));
    watched_ids.insert(state.index().Find(Item::Kind::kValue, "adapter/relu").id);
    if (!state.selection()) {
      ++steps_without;
      continue;
    }
    EXPECT_EQ(state.index().path(state.selection()), "blocks.1/relu");
    EXPECT_TRUE(ui.Shows("relu", PanelId::kGraph)) << ui.Dump(PanelId::kGraph);
    EXPECT_TRUE(ui.Until([&] {
      const auto selected = state.run().HistogramAt("blocks.1/relu", step);
      return selected && selected->step == step;
    }));
  }
  EXPECT_EQ(steps_without, 1);
  EXPECT_GT(watched_ids.size(), 1);
  EXPECT_THAT(state.watches(), ElementsAre("adapter/relu"));
}

TEST(Viewer, V11OddNamesSurviveInThePanels) {
  for (const std::string name : {"a\"b<c\\d", "%s%n##x", "größe слой"}) {
    record::Program program = bench::LargeProgram(10, true);
    program.graph.scopes[0].name = name;
    Harness ui(MakeAllPanels);
    ui.Open(analysis::Run::Of({record::RunInfo{.name = name}, program}));
    Search(ui, name);
    ASSERT_EQ(ui.state().place().path, name);
    for (const PanelId panel : {PanelId::kOutline, PanelId::kGraph, PanelId::kInspector}) {
      EXPECT_TRUE(ui.Shows(name, panel)) << name << " in " << NameOf(panel) << ":\n" << ui.Dump(panel);
    }
  }
}

TEST(Viewer, EachKeyHasOneMeaningAndEachCommandRuns) {
  Harness ui(MakeAllPanels);
  std::map<std::string, std::string> meanings;
  for (const Command& command : ui.shell().commands().all()) {
    const std::string where = !command.needs_focus ? "" : command.panel ? std::string(NameOf(*command.panel)) : "rows";
    for (const Command::Key& key : command.keys) {
      EXPECT_EQ(meanings.emplace(where + ToString(key), command.id).first->second, command.id) << ToString(key);
    }
  }
  for (const char* key : {"Ctrl+K", "?", "/", "←", "→",     "↑", "↓", "Alt+←", "Alt+→", "Enter", "Esc",   "F",
                          "T",      "W", "G", "N", "Space", ".", "[", "]",     "End",   "O",     "Ctrl+C"}) {
    EXPECT_TRUE(meanings.contains(key)) << key;
  }

  ui.Open(analysis::Run::Open(Recording(true)));
  ui.state().OpenOther(Recording(false));
  for (const Command& command : ui.shell().commands().all()) {
    if (command.id == "run.close") continue;
    ui.state().Select(State::Place{Item::Kind::kOp, "adapter/log"});
    if (!ui.shell().commands().IsEnabled(command)) continue;
    ui.Run(command.id);
    EXPECT_THAT(ui.Flaws(), IsEmpty()) << command.id;
    ui.Press(ImGuiKey_Escape);
  }
}

TEST(Viewer, AChordCountsAlthoughCtrlComesUpInTheSameFrame) {
  Harness ui(MakeAllPanels);
  ui.Open(analysis::Run::Open(Recording(false)));
  ImGuiIO& io = ImGui::GetIO();
  io.AddKeyEvent(ImGuiMod_Ctrl, true);
  ui.Frame();
  io.AddKeyEvent(ImGuiKey_W, true);
  io.AddKeyEvent(ImGuiMod_Ctrl, false);
  io.AddKeyEvent(ImGuiKey_W, false);
  ui.Settle();
  EXPECT_FALSE(ui.state().has_run());
}

TEST(Viewer, AFailedRunOpensOnItsProblem) {
  Harness ui(MakeAllPanels);
  ui.Open(analysis::Run::Open(Recording(true)));
  EXPECT_EQ(ui.state().place().path, "adapter/log");
  EXPECT_TRUE(ui.Shows("Failed"));
  EXPECT_TRUE(ui.Shows("demo.cc", PanelId::kProblems)) << ui.Dump();
}

TEST(Viewer, V15NoPanelHasAFlawAtAnySizeOrScale) {
  for (const auto& [size, scale] : {std::pair(ImVec2(800, 480), 1.0f), {{1280, 720}, 1.5f}, {{2560, 1400}, 1}}) {
    Harness ui(MakeAllPanels, {.size = size, .scale = scale});
    ui.state().OpenOther(Recording(false));
    ui.Open(analysis::Run::Open(Recording(true)));
    ui.Press(ImGuiKey_W);
    for (int panel = 0; panel < kPanelNames.size(); ++panel) {
      ui.Press(ImGuiKey_1 + panel);
      EXPECT_GT(ui.Texts(static_cast<PanelId>(panel)).size(), 2) << kPanelNames[panel];
      EXPECT_THAT(ui.Flaws(), IsEmpty()) << kPanelNames[panel] << " at " << size.x;
    }
  }
}

TEST(Viewer, WithoutADisplayItSaysSo) {
  Child viewer({kViewer, Recording(true)});
  EXPECT_EQ(viewer.Wait(), 2);
  EXPECT_THAT(viewer.output(), HasSubstr("no display"));
}

class OnXvfb : public testing::Test {
 protected:
  void SetUp() override {
    server_.emplace(Words{"Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "1600x1000x24"});
    if (!server_->started()) GTEST_SKIP() << "Xvfb is not installed";
    // The line with nothing but the display's number.
    std::string display;
    ASSERT_TRUE(Eventually([&] {
      std::istringstream lines(server_->output());
      while (std::getline(lines, display) && !lines.eof()) {
        if (!display.empty() && display.find_first_not_of("0123456789") == std::string::npos) return true;
      }
      return false;
    })) << server_->output();
    setenv("DISPLAY", (":" + display).c_str(), 1);
    // The OpenGL driver is unloaded with a few blocks in hand, and by then no suppression can name it.
    setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
  }
  void TearDown() override { unsetenv("DISPLAY"); }

 private:
  std::optional<Child> server_;
};

TEST_F(OnXvfb, V15ScreenshotsOfEveryPanelInBothThemesAndScalesHaveNoFlaw) {
  const std::string file = Folder() / "picture.png";
  std::set<std::string> pictures;
  // The other three are in every picture.
  for (const char* panel : {"problems", "passes", "time", "memory", "learning", "diff"}) {
    for (const char* theme : {"dark", "light"}) {
      for (const int scale : {1, 2}) {
        Child viewer({kViewer, "screenshot", Recording(true), "--other", Recording(false), "-o", file, "--panel", panel,
                      "--theme", theme, "--size", "1280x720", "--scale", std::to_string(scale), "--check"});
        EXPECT_EQ(viewer.Wait(), 0) << panel << ", " << theme << ", " << scale << "×: " << viewer.output();
        const std::string png = io::ReadFile(file, 1 << 24);
        EXPECT_EQ(png.substr(16, 4), std::string({0, 0, static_cast<char>(1280 * scale / 256), 0})) << "its width";
        EXPECT_TRUE(pictures.insert(png).second);
      }
    }
  }
  EXPECT_FALSE(fs::exists(Folder() / "nnc")) << "a screenshot leaves no preferences";

  Child misspelt({kViewer, "screenshot", Recording(true), "-o", file + "2", "--select", "adaptr/log"});
  EXPECT_EQ(misspelt.Wait(), 2);
  EXPECT_THAT(misspelt.output(), HasSubstr("did you mean \"adapter/log\""));
  EXPECT_FALSE(fs::exists(file + "2"));
}

TEST_F(OnXvfb, TheWindowTakesRealClicksAndKeysAndRemembersThem) {
  const fs::path file = Folder() / "nnc/viewer.json";
  const auto xdotool = [](Words words) {
    words.insert(words.begin(), "xdotool");
    return Child(words).Wait();
  };
  if (xdotool({"version"}) != 0) GTEST_SKIP() << "xdotool is not installed";
  Child viewer({kViewer, Recording(false), "--size", "800x480", "--scale", "2"});
  ASSERT_TRUE(Eventually([&] { return fs::exists(file); })) << viewer.output();
  // The theme's button.
  xdotool({"mousemove", "1504", "40", "click", "1"});
  EXPECT_TRUE(Eventually([&] { return !LoadPreferences(file).dark; }));
  xdotool({"key", "7", "ctrl+q"});
  EXPECT_EQ(viewer.Wait(), 0) << viewer.output();
  EXPECT_EQ(LoadPreferences(file).tab, PanelId::kMemory);
  EXPECT_THAT(LoadPreferences(file).recent_files, ElementsAre(Recording(false)));
  fs::remove_all(file.parent_path());
}

}  // namespace
}  // namespace nnc::viewer
