// The viewer's window, and pictures of it. Both need a display, for which Xvfb will do, and the main thread.
//
//   nnc::viewer::SaveScreenshot({.run = "run.nncr", .panel = "memory", .scale = 2}, "memory.png");
//
// Every failure is an Error.

#ifndef VIZ_VIEWER_VIEWER_H_
#define VIZ_VIEWER_VIEWER_H_

#include <filesystem>
#include <string>
#include <vector>

namespace nnc::viewer {

struct ViewOptions {
  // A socket, a recording, a failure file or a merged model. Without one, the only live run, or else the start screen.
  std::filesystem::path run;
  std::filesystem::path other;  // For Diff.
  // Source files are read only under it. By default, the working directory.
  std::filesystem::path source_root;
  std::string panel;   // To show, in any case: "memory".
  std::string select;  // The path of an op, a value or a scope.
  std::string theme;   // "dark" or "light".
  // In points. For these three, 0 is what the window had last time and the monitor's scale; for a screenshot it is
  // 1600 × 1000 at 1.
  int width = 0;
  int height = 0;
  double scale = 0;
};

// Returns when the user closes it. Only this reads and writes the user's preferences.
void RunWindow(const ViewOptions& options);

// Writes a PNG file once the graph is laid out and, from a live run, the selection's numbers have come. Returns a
// sentence for each text in it that is clipped, lies across another or is in a wrong font.
std::vector<std::string> SaveScreenshot(const ViewOptions& options, const std::filesystem::path& file);

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_VIEWER_H_
