#include "viz/viewer/preferences.h"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <system_error>

#include "models/io/file.h"
#include "models/io/json.h"
#include "viz/record/labels.h"

namespace nnc::viewer {
namespace {

constexpr int kMaxLength = 16384;
constexpr auto kLengths = std::to_array<std::pair<const char*, int Preferences::*>>({
    {"window_width", &Preferences::window_width},
    {"window_height", &Preferences::window_height},
    {"outline_width", &Preferences::outline_width},
    {"inspector_width", &Preferences::inspector_width},
    {"tabs_height", &Preferences::tabs_height},
});
constexpr int kFirstTab = static_cast<int>(PanelId::kProblems);

}  // namespace

std::filesystem::path PreferencesPath() {
  const auto folder = [](const char* variable) {
    const char* value = std::getenv(variable);
    return std::filesystem::path(value != nullptr && value[0] == '/' ? value : "");
  };
  if (!folder("XDG_CONFIG_HOME").empty()) return folder("XDG_CONFIG_HOME") / "nnc/viewer.json";
  return folder("HOME").empty() ? "" : folder("HOME") / ".config/nnc/viewer.json";
}

Preferences LoadPreferences(const std::filesystem::path& path) {
  Preferences preferences;
  if (std::error_code unreadable; !std::filesystem::exists(path, unreadable)) return preferences;
  const Json json = Json::Parse(io::ReadFile(path, 1 << 20), path);
  if (const Json* theme = json.Find("theme")) preferences.dark = theme->AsChoice({"light", "dark"}) == 1;
  for (const auto& [key, length] : kLengths) {
    if (const Json* member = json.Find(key)) preferences.*length = member->AsInt(0, kMaxLength);
  }
  preferences.tabs_open = json.Get("tabs_open", false);
  if (const Json* tab = json.Find("tab")) {
    preferences.tab =
        static_cast<PanelId>(kFirstTab + tab->AsChoice({kPanelNames.begin() + kFirstTab, kPanelNames.end()}));
  }
  if (const Json* files = json.Find("recent_files")) {
    for (const Json& file : files->items()) preferences.recent_files.push_back(file.AsString());
  }
  return preferences;
}

void SavePreferences(const Preferences& preferences, const std::filesystem::path& path) {
  Json::Object members = {{"theme", preferences.dark ? "dark" : "light"}};
  for (const auto& [key, length] : kLengths) members.emplace_back(key, std::clamp(preferences.*length, 0, kMaxLength));
  members.emplace_back("tabs_open", preferences.tabs_open);
  members.emplace_back("tab", std::string(NameOf(preferences.tab)));
  Json::Array files;
  for (const std::string& file : preferences.recent_files) {
    // JSON cannot hold a name that is not UTF-8.
    if (record::Printable(file) == file) files.emplace_back(file);
  }
  members.emplace_back("recent_files", std::move(files));
  const std::string text = Json(std::move(members)).Dump() + '\n';

  std::error_code reported_by_the_write;
  std::filesystem::create_directories(path.parent_path(), reported_by_the_write);
  io::AtomicFile file(path);
  file.Write(std::as_bytes(std::span(text)));
  file.Commit();
}

}  // namespace nnc::viewer
