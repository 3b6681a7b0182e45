// A Shell in a GLFW window, drawn with OpenGL.

#ifndef VIZ_VIEWER_WINDOW_H_
#define VIZ_VIEWER_WINDOW_H_

#include <cstdint>
#include <string>
#include <vector>

#include "viz/viewer/shell.h"

struct GLFWwindow;

namespace nnc::viewer {

inline constexpr int kMinWindowWidth = 800;
inline constexpr int kMinWindowHeight = 480;

// What a run calls, on any thread, when it has news. It does no harm without a window.
void WakeWindow();

class Window {
 public:
  struct Options {
    int width = 0;  // In points.
    int height = 0;
    double scale = 0;  // 0 follows the monitor.
    // Draws to a buffer of exactly that size, which need not fit on the screen, and takes no input.
    bool off_screen = false;
  };
  // Rows of RGB from the bottom up.
  struct Pixels {
    int width = 0;
    int height = 0;
    std::vector<uint8_t> bytes;
  };

  // Throws Error without a display. One at a time, on the main thread.
  Window(Shell& shell, const Options& options);
  ~Window();
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;

  // Sleeps until there is a reason to draw or this time has passed, and draws. False once the user has closed it.
  bool Turn(double most_seconds);
  // In points.
  ImVec2 size() const;
  // Off the screen, this alone paints.
  Pixels ReadPixels();

 private:
  double TimeForNews() const;
  void Sleep(double most_seconds);
  void PrepareFrame();
  void Paint();

  Shell& shell_;
  Options options_;
  GLFWwindow* window_ = nullptr;
  std::string title_;
  ImVec2 pixels_;
  bool is_damaged_ = true;
  unsigned last_event_ = 0;
  double last_frame_ = 0;
  double last_input_ = 0;
  double last_news_ = -1;
  double frame_seconds_ = 0;
};

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_WINDOW_H_
