#include "viz/viewer/picker_sources.h"

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "viz/analysis/search.h"
#include "viz/record/labels.h"

namespace nnc::viewer {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxChoices = 200;
// Of one folder, so that a data set's million files do not stop the window.
constexpr int kMaxFilesRead = 20000;

// Words that stand in the title as they were typed count for more than letters that are strewn over it.
std::optional<int> ScoreOf(std::string_view query, std::string_view title) {
  int total = 0;
  for (const std::string_view word : absl::StrSplit(query, ' ', absl::SkipEmpty())) {
    const std::optional<int> score = analysis::FuzzyScore(word, title);
    if (!score) return std::nullopt;
    total += *score + (absl::StrContainsIgnoreCase(title, word) ? 10000 : 0);
  }
  return total;
}

std::string Counted(int64_t count, std::string_view one, std::string_view many) {
  return absl::StrCat(FormatCount(count), " ", count == 1 ? one : many);
}

Choice ChoiceOf(State& state, const analysis::Index& index, Item item) {
  Choice choice = {.icon = Icon::kDot, .text = index.path(item)};
  choice.run = [&state, place = State::Place{item.kind, choice.text}] {
    state.Select(place);
    state.Show(PanelId::kGraph);
  };
  if (item.kind == Item::Kind::kGroup) {
    choice.icon = Icon::kLayers;
    choice.detail = Counted(index.groups()[item.id].total_ops, "op", "ops");
  } else if (const int value = index.ValueOf(item); value != analysis::kNone) {
    choice.detail = record::TypeOf(index.graph().values[value]);
  }
  if (item.kind != Item::Kind::kOp) return choice;
  if (index.phase(item.id) == analysis::Phase::kBackward) choice.icon = Icon::kGradient;
  if (const std::string line = index.SourceLine(item.id); !line.empty()) {
    absl::StrAppend(&choice.detail, "  ·  ", line.substr(line.rfind('/') + 1));
  }
  return choice;
}

std::string Ago(int64_t seconds) {
  if (seconds < 60) return "just now";
  if (seconds < 2 * 3600) return absl::StrCat(seconds / 60, " min ago");
  return seconds < 48 * 3600 ? absl::StrCat(seconds / 3600, " h ago") : absl::StrCat(seconds / 86400, " days ago");
}

fs::path PathOf(const std::string& typed) {
  const char* home = std::getenv("HOME");
  if (typed.starts_with("~/") && home != nullptr) return home + typed.substr(1);
  return analysis::SourceRoot::Default() / typed;
}

std::vector<Choice> FileChoices(const std::string& query, const PathOpener& open) {
  const std::string folder = query.substr(0, query.rfind('/') + 1);
  const std::string start = query.substr(folder.size());
  std::vector<Choice> choices;
  std::error_code error;
  int read = 0;
  for (fs::directory_iterator file(PathOf(folder), error), end; !error && file != end && ++read <= kMaxFilesRead;
       file.increment(error)) {
    const std::string name = file->path().filename();
    if (!name.starts_with(start) || (name.starts_with('.') && start.empty())) continue;
    std::error_code unknown;
    if (file->is_directory(unknown)) {
      choices.push_back({.icon = Icon::kFolder, .text = name + '/', .completion = folder + name + '/'});
      continue;
    }
    const uintmax_t bytes = file->file_size(unknown);
    choices.push_back({.icon = Icon::kFile,
                       .text = name,
                       .detail = unknown ? "" : record::FormatBytes(bytes),
                       .run = [open, path = file->path()] { open(path); },
                       .completion = folder + name});
  }
  std::ranges::sort(choices, {}, &Choice::text);
  if (choices.size() > kMaxChoices) choices.resize(kMaxChoices);
  // What was typed is always on offer: opening it says what is wrong with it.
  if (!start.empty() && (choices.empty() || (read > kMaxFilesRead && choices[0].text != start))) {
    choices.insert(choices.begin(),
                   {.icon = Icon::kFile, .text = query, .run = [open, query] { open(PathOf(query)); }});
  }
  return choices;
}

}  // namespace

PickerSource CommandSource(const Commands& commands, const CommandRunner& run) {
  const auto list = [&commands, run](const std::string& query) {
    std::vector<std::pair<int, Choice>> found;
    for (const Command& command : commands.all()) {
      std::string title = command.panel ? absl::StrCat(NameOf(*command.panel), ": ", command.title) : command.title;
      const std::optional<int> score = ScoreOf(query, title);
      if (!score) continue;
      const bool enabled = commands.IsEnabled(command);
      found.emplace_back(*score + (enabled ? 5000 : 0),
                         Choice{.text = std::move(title),
                                .detail = enabled ? "" : "not now",
                                .keys = command.keys.empty() ? "" : ToString(command.keys.front()),
                                .enabled = enabled,
                                .run = [run, id = command.id] { run(id); }});
    }
    std::ranges::stable_sort(found, std::greater(), &std::pair<int, Choice>::first);
    Listing listing = {.note = found.empty() ? "No command has these letters."
                                             : "↑ ↓ choose  ·  Enter runs  ·  Esc closes"};
    for (auto& [score, choice] : found) listing.choices.push_back(std::move(choice));
    return listing;
  };
  return {.icon = Icon::kRight, .hint = "Type a command", .list = list};
}

PickerSource SearchSource(State& state) {
  const auto list = [&state](const std::string& query) {
    Listing listing;
    if (query.find_first_not_of(' ') == std::string::npos || !state.has_program()) {
      for (const analysis::FilterHelp& filter : analysis::Filters()) {
        listing.choices.push_back({.text = std::string(filter.example),
                                   .detail = std::string(filter.meaning),
                                   .completion = std::string(filter.example)});
      }
      listing.note = "Type some letters of a path, and any of these filters.";
      return listing;
    }
    const analysis::Found found = analysis::Search(state.run(), state.cursor(), query, kMaxChoices);
    const auto index = state.run().IndexAt(state.cursor());
    for (const analysis::Match& match : found.matches) listing.choices.push_back(ChoiceOf(state, *index, match.item));
    listing.is_failure = !found.error.empty();
    listing.note = listing.is_failure ? found.error : Counted(found.total, "match", "matches");
    if (found.total > kMaxChoices) absl::StrAppend(&listing.note, ", of which these are the best ", kMaxChoices);
    return listing;
  };
  return {.hint = "Search ops, parameters and scopes", .list = list};
}

PickerSource StepSource(State& state) {
  const auto list = [&state](const std::string& query) {
    if (!state.has_run()) return Listing();
    const int64_t first = state.run().first_step();
    const int64_t last = state.run().last_step();
    Listing listing = {.note = absl::StrCat("Steps ", FormatCount(first), " to ", FormatCount(last), " are known.")};
    int64_t step = 0;
    if (absl::SimpleAtoi(absl::StrReplaceAll(query, {{",", ""}}), &step) && step >= first && step <= last) {
      listing.choices.push_back(
          {.text = "Go to step " + FormatCount(step), .run = [&state, step] { state.SetCursor(step); }});
    }
    return listing;
  };
  return {.icon = Icon::kClock, .hint = "Type a step", .list = list};
}

PickerSource PathSource(State& state, const char* hint, const PathOpener& open) {
  const auto list = [&state, open](const std::string& query) {
    Listing listing = {.note = "A recording, a failure file, a merged model or a socket  ·  Tab completes"};
    const auto add = [&](std::vector<Choice> choices) {
      std::ranges::move(choices, std::back_inserter(listing.choices));
    };
    if (query.empty()) {
      add(LiveRunChoices(state, open));
      add(RecentFileChoices(state, open));
    }
    add(FileChoices(query, open));
    return listing;
  };
  return {.icon = Icon::kFolder, .hint = hint, .list = list};
}

std::vector<Choice> LiveRunChoices(State& state, const PathOpener& open) {
  std::vector<Choice> choices;
  for (const record::LiveRun& run : state.live_runs()) {
    choices.push_back({.icon = Icon::kPlay,
                       .text = run.name,
                       .detail = absl::StrCat(run.process == 0 ? "" : absl::StrCat("process ", run.process, "  ·  "),
                                              "started ", Ago(std::time(nullptr) - run.started)),
                       .run = [open, socket = run.socket] { open(socket); }});
  }
  return choices;
}

std::vector<Choice> RecentFileChoices(const State& state, const PathOpener& open) {
  std::vector<Choice> choices;
  for (const fs::path file : state.recent_files) {
    choices.push_back({.icon = Icon::kClock,
                       .text = file.filename(),
                       .detail = file.parent_path(),
                       .run = [open, file] { open(file); },
                       .completion = file});
  }
  return choices;
}

}  // namespace nnc::viewer
