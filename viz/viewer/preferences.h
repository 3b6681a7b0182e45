// What the viewer remembers from one time to the next.

#ifndef VIZ_VIEWER_PREFERENCES_H_
#define VIZ_VIEWER_PREFERENCES_H_

#include <filesystem>
#include <string>
#include <vector>

#include "viz/viewer/panel.h"

namespace nnc::viewer {

struct Preferences {
  friend bool operator==(const Preferences&, const Preferences&) = default;

  bool dark = true;
  // Lengths are in points.
  int window_width = 1440;
  int window_height = 900;
  int outline_width = 0;  // 0 suits it to the window.
  int inspector_width = 0;
  int tabs_height = 0;
  bool tabs_open = false;
  PanelId tab = PanelId::kProblems;
  std::vector<std::string> recent_files;
};

// nnc/viewer.json in the user's configuration folder, or nothing if the environment names none.
std::filesystem::path PreferencesPath();

// The defaults if there is no such file. Both throw Error.
Preferences LoadPreferences(const std::filesystem::path& path);
void SavePreferences(const Preferences& preferences, const std::filesystem::path& path);

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_PREFERENCES_H_
