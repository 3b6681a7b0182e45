#include "viz/viewer/editor.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "nnc/core/error.h"
#include "nnc/core/spelling.h"

namespace nnc::viewer {
namespace {

std::vector<std::string> Words(std::string_view text) {
  std::vector<std::string> words(1);
  char quote = 0;
  for (const char c : text) {
    if (c == quote) {
      quote = 0;
    } else if (quote == 0 && (c == '"' || c == '\'')) {
      quote = c;
    } else if (quote == 0 && (c == ' ' || c == '\t')) {
      words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  std::erase(words, "");
  return words;
}

std::vector<std::string> PlaceArguments(std::string_view program) {
  const auto is = [&](std::initializer_list<std::string_view> names) { return std::ranges::count(names, program) > 0; };
  if (is({"code", "code-insiders", "codium", "cursor"})) return {"--goto", "{file}:{line}"};
  if (is({"subl", "zed", "hx"})) return {"{file}:{line}"};
  if (is({"clion", "clion.sh", "kate"})) return {"--line", "{line}", "{file}"};
  return {"+{line}", "{file}"};
}

}  // namespace

std::vector<std::string> EditorCommand(std::string_view editor, const std::filesystem::path& file, int line) {
  std::vector<std::string> words = Words(editor);
  if (words.empty()) Fail("No editor is set. Name one in NNC_EDITOR, VISUAL or EDITOR before starting nnc-view.");
  if (editor.find("{file}") == std::string_view::npos) {
    for (std::string& word : PlaceArguments(std::filesystem::path(words[0]).filename().string())) {
      words.push_back(std::move(word));
    }
  }
  // An absolute path cannot be taken for an option.
  const std::string name = std::filesystem::absolute(file);
  const std::string number = absl::StrCat(std::max(line, 1));
  for (std::string& word : words) word = absl::StrReplaceAll(word, {{"{file}", name}, {"{line}", number}});
  return words;
}

void OpenInEditor(const std::filesystem::path& file, int line) {
  std::string_view editor;
  for (const char* variable : {"EDITOR", "VISUAL", "NNC_EDITOR"}) {
    if (const char* value = std::getenv(variable); value != nullptr && value[0] != 0) editor = value;
  }
  std::vector<std::string> words = EditorCommand(editor, file, line);
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  static auto& started = *new std::vector<pid_t>;
  std::erase_if(started, [](pid_t process) { return waitpid(process, nullptr, WNOHANG) != 0; });
  pid_t process = 0;
  if (const int error = posix_spawnp(&process, arguments[0], nullptr, nullptr, arguments.data(), environ)) {
    Fail(absl::StrCat("Cannot start the editor ", Quoted(words[0]), ": ", std::strerror(error)));
  }
  started.push_back(process);
}

}  // namespace nnc::viewer
