#include "tools/cli/run_watching.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace nnc::cli {

namespace fs = std::filesystem;

ProbeOptions ProbeOptionsFor(const WatchFlags& flags, const fs::path& run_folder) {
  ProbeOptions options{.name = absolute(run_folder / "").lexically_normal().parent_path().filename(),
                       .attachable = !flags.no_attach,
                       .record = flags.record,
                       .max_record_bytes = flags.record_bytes,
                       .guard = GuardOptions{.folder = run_folder, .every_op = flags.guard_every_op}};
  if (flags.no_guard) options.guard.reset();
  return options;
}

fs::path FindViewer() {
  std::error_code ignored;
  const auto runs = [&](const fs::path& file) {
    return is_regular_file(file, ignored) && access(file.c_str(), X_OK) == 0;
  };
  if (const char* named = std::getenv("NNC_VIEW")) {
    if (!runs(named)) Fail(absl::StrCat("--view: NNC_VIEW names '", named, "', which is no program"));
    return named;
  }
  const fs::path own = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  std::vector<fs::path> folders = {own, own.parent_path() / "viz"};
  const char* const path = std::getenv("PATH");
  for (const std::string_view folder : absl::StrSplit(path != nullptr ? path : "", ':', absl::SkipEmpty())) {
    folders.emplace_back(folder);
  }
  for (const fs::path& folder : folders) {
    if (runs(folder / "nnc-view")) return folder / "nnc-view";
  }
  Fail("--view: there is no nnc-view beside nnc or on the PATH; make it with `tools/bazel build //viz:nnc-view`");
}

bool OpenViewer(const fs::path& viewer, const Probe& probe) {
  if (probe.socket().empty()) return false;
  std::string program = viewer;
  std::string socket = probe.socket();
  const std::array<char*, 3> arguments = {program.data(), socket.data(), nullptr};
  // Standard output may be JSON. In a session of its own, the window outlasts a Ctrl-C that stops the run.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  pid_t child = 0;
  const int error = posix_spawn(&child, program.c_str(), &actions, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return false;

  constexpr int kTries = 100;
  for (int i = 0; i < kTries && !probe.WaitForViewer(std::chrono::milliseconds(50)); ++i) {
    if (waitpid(child, nullptr, WNOHANG) == child) return false;
  }
  return true;
}

}  // namespace nnc::cli
