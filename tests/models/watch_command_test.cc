// Runs the real `nnc train`, and the quickstart with NNC_PROBE, under a viewer's eyes.

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>

#include "gmock/gmock.h"
#include "viz/probe/test_viewer.h"
#include "viz/record/recording.h"

namespace nnc {
namespace {

namespace fs = std::filesystem;
using State = record::Status::State;
using ::testing::HasSubstr;

// Each test runs in a new folder, which has a table, and is its folder of live runs too.
class Watched : public ::testing::Test {
 protected:
  void SetUp() override {
    std::string folder = ::testing::TempDir() + "watch.XXXXXX";
    fs::current_path(mkdtemp(folder.data()));
    setenv("NNC_RUNS", folder.c_str(), 1);
    std::ofstream table("table.csv");
    table << "x,y\n";
    for (int i = 0; i < 80; ++i) table << i << ',' << 0.37 * i << '\n';
  }
  void TearDown() override {
    if (child_ != 0) End(SIGKILL);
    fs::current_path(root_);
  }

  void Start(const std::string& program, std::vector<std::string> arguments, const std::string& variable = "A=B") {
    arguments.insert(arguments.begin(), {"env", variable, root_ / program});
    std::vector<char*> pointers(arguments.size() + 1);
    for (size_t i = 0; i < arguments.size(); ++i) pointers[i] = arguments[i].data();
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "output", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    ASSERT_EQ(posix_spawnp(&child_, "env", &actions, nullptr, pointers.data(), environ), 0);
    posix_spawn_file_actions_destroy(&actions);
  }
  void Train(std::vector<std::string> flags, const std::string& model = "mlp", const std::string& variable = "A=B") {
    flags.insert(flags.begin(), {"train", model, "--data", "table.csv", "--threads", "1", "--patience", "0"});
    Start("tools/nnc", flags, variable);
  }
  // As a shell gives it.
  int End(int signal = 0) {
    kill(child_, signal);
    int status = 0;
    waitpid(std::exchange(child_, 0), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }

  static std::string Read(const fs::path& file) { return (std::ostringstream() << std::ifstream(file).rdbuf()).str(); }
  static void Await(const std::string& text, const fs::path& file = "output") {
    for (int i = 0; i < 6000 && Read(file).find(text) == std::string::npos; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    ASSERT_THAT(Read(file), HasSubstr(text));
  }

 private:
  const fs::path root_ = fs::current_path();
  pid_t child_ = 0;
};

TEST_F(Watched, V05CtrlCWritesACheckpointWhileTrainingIsPaused) {
  Train({"--epochs", "1000000", "--out", "run", "--record", "run.nncr"});
  Await("Watch it with");
  ASSERT_EQ(record::LiveRuns().size(), 1);
  probe::TestViewer viewer(record::LiveRuns()[0].socket);
  EXPECT_EQ(viewer.Next<record::RunInfo>().name, "run");
  viewer.Send(record::Control::kPause);
  viewer.Next(State::kPaused);
  EXPECT_EQ(End(SIGINT), 128 + SIGINT);
  EXPECT_THAT(Read("output"), HasSubstr("Stopped, with a checkpoint"));
  viewer.Next(State::kStopped);
  EXPECT_TRUE(record::Recording("run.nncr").is_complete());
  EXPECT_TRUE(record::LiveRuns().empty());
}

TEST_F(Watched, ANanFailsTheRunAndLeavesItsFileInTheFolder) {
  std::ofstream("wild.json")
      << R"({"model": [{"type": "linear", "outputs": 1}], "optimizer": {"type": "sgd", "lr": 1e20}})";
  Train({"--out", "run", "--record", "run.nncr"}, "wild.json");
  EXPECT_EQ(End(), 1);
  EXPECT_THAT(Read("output"), HasSubstr("nnc-view replay"));
  const record::Recording recording("run.nncr");
  ASSERT_EQ(recording.entries<record::Problem>().size(), 1);
  const fs::path file = recording.Read<record::Problem>(recording.entries<record::Problem>()[0]).failure_file;
  EXPECT_TRUE(equivalent(file.parent_path(), "run"));

  Train({"--no-guard", "--no-attach"}, "wild.json");
  EXPECT_EQ(End(), 1);
  EXPECT_THAT(Read("output"), ::testing::AllOf(HasSubstr("loss became"), ::testing::Not(HasSubstr("nnc-view"))));
  Train({"--guard-every-op"}, "wild.json");
  EXPECT_EQ(End(), 1);
  EXPECT_THAT(Read("output"), HasSubstr("nnc-view replay"));

  Train({"--record", "run.nncr"});
  EXPECT_EQ(End(), 2);
  EXPECT_EQ(record::Recording("run.nncr").bytes(), recording.bytes());
}

TEST_F(Watched, ViewStartsTheViewerOnItsOwnRun) {
  Train({"--view"}, "mlp", "NNC_VIEW=missing");
  EXPECT_EQ(End(), 2);
  EXPECT_THAT(Read("output"), HasSubstr("NNC_VIEW"));

  std::ofstream("a viewer") << "#!/bin/sh\ntest -S \"$1\" && echo \"opened $1\" >opened\n";
  fs::permissions("a viewer", fs::perms::owner_all);
  Train({"--view", "--epochs", "1"}, "mlp", "NNC_VIEW=./a viewer");
  EXPECT_EQ(End(), 0);
  EXPECT_THAT(Read("opened"), HasSubstr("mlp-1"));
  EXPECT_THAT(Read("output"), HasSubstr("the viewer did not open"));
}

TEST_F(Watched, OneVariableRecordsAnyProgram) {
  Start("examples/quickstart", {}, "NNC_PROBE=run.nncr");
  EXPECT_EQ(End(), 0);
  const record::Recording recording("run.nncr");
  EXPECT_TRUE(recording.is_complete());
  EXPECT_EQ(recording.info().name, "quickstart");
  const auto& progress = recording.entries<record::Progress>();
  EXPECT_LT(recording.Read<record::Progress>(progress.back()).loss.value(),
            recording.Read<record::Progress>(progress.front()).loss.value());
}

}  // namespace
}  // namespace nnc
