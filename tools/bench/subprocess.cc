#include "tools/bench/subprocess.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>
#include <memory>
#include <ranges>
#include <stdexcept>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace nnc::bench {
namespace {

std::vector<char*> NullTerminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (size_t i = 0; i < strings.size(); ++i) pointers[i] = strings[i].data();
  return pointers;
}

std::string LastLines(std::string_view text) {
  constexpr int kQuotedLines = 8;
  const std::vector<std::string_view> lines = absl::StrSplit(text, '\n', absl::SkipWhitespace());
  std::string quote;
  for (const std::string_view line : lines | std::views::drop(std::max<int>(0, lines.size() - kQuotedLines))) {
    absl::StrAppend(&quote, "\n  ", line);
  }
  return quote;
}

}  // namespace

Variables CurrentVariables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    variables.insert(absl::StrSplit(*entry, absl::MaxSplits('=', 1)));
  }
  return variables;
}

std::string OutputOf(std::vector<std::string> command, const Variables& variables) {
  // A file, because a pipe would stay open for as long as the program's own helpers linger.
  const auto close = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(std::tmpfile());
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot create a temporary file");
  std::vector<std::string> assignments;
  for (const auto& [name, value] : variables) assignments.push_back(absl::StrCat(name, "=", value));

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(file.get()), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(file.get()), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, command.at(0).c_str(), &actions, nullptr, NullTerminated(command).data(),
                                NullTerminated(assignments).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start " + command[0]);
  int status = 0;
  if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) throw std::system_error(errno, std::generic_category());

  std::string output(lseek(fileno(file.get()), 0, SEEK_END), '\0');
  output.resize(std::max<ssize_t>(0, pread(fileno(file.get()), output.data(), output.size(), 0)));
  if (status == 0) return std::string(absl::StripTrailingAsciiWhitespace(output));
  const std::string end = WIFEXITED(status) ? absl::StrCat("exited with ", WEXITSTATUS(status))
                                            : absl::StrCat("was ended by a signal: ", strsignal(WTERMSIG(status)));
  throw std::runtime_error(absl::StrCat("`", absl::StrJoin(command, " "), "` ", end, LastLines(output)));
}

}  // namespace nnc::bench
