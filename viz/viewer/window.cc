#include "viz/viewer/window.h"

#define GL_GLEXT_PROTOTYPES
#include <GL/gl.h>
#include <GLFW/glfw3.h>
#include <imgui_impl_glfw.h>
#include <imgui_impl_opengl3.h>
#include <imgui_internal.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"
#include "viz/record/labels.h"
#include "viz/viewer/drawn_text.h"

namespace nnc::viewer {
namespace {

constexpr double kFrameSeconds = 1.0 / 60;
// Between two looks at a live run: numbers that change faster cannot be read. Just after a click, its answer is due.
constexpr double kNewsSeconds = 0.2;
constexpr double kAnswerSeconds = 0.03;
// A live run gets a sixth of the viewer's time at most, which matters where OpenGL runs on the trainer's cores.
constexpr double kRestPerFrame = 5;

std::atomic<bool> has_news = false;
std::mutex glfw_mutex;
bool has_glfw = false;

void StopGlfw() {
  const std::lock_guard lock(glfw_mutex);
  has_glfw = false;
  glfwTerminate();
}

[[noreturn]] void FailInGlfw(std::string_view what, std::string_view advice) {
  const char* cause = nullptr;
  glfwGetError(&cause);
  const std::string message = absl::StrCat(what, " (", cause == nullptr ? "no cause is given" : cause, "); ", advice);
  StopGlfw();
  Fail(message);
}

// False if the renderer cannot make one so large.
bool DrawOffScreen(ImVec2 pixels) {
  GLuint frame = 0;
  GLuint colors = 0;
  glGenFramebuffers(1, &frame);
  glGenRenderbuffers(1, &colors);
  glBindFramebuffer(GL_FRAMEBUFFER, frame);
  glBindRenderbuffer(GL_RENDERBUFFER, colors);
  glRenderbufferStorage(GL_RENDERBUFFER, GL_RGBA8, pixels.x, pixels.y);
  glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_RENDERBUFFER, colors);
  return glCheckFramebufferStatus(GL_FRAMEBUFFER) == GL_FRAMEBUFFER_COMPLETE;
}

Window& Owner(GLFWwindow* window) { return *static_cast<Window*>(glfwGetWindowUserPointer(window)); }

}  // namespace

void WakeWindow() {
  if (has_news.exchange(true)) return;
  const std::lock_guard lock(glfw_mutex);
  if (has_glfw) glfwPostEmptyEvent();
}

Window::Window(Shell& shell, const Options& options) : shell_(shell), options_(options) {
  // Wayland's library complains on standard error where it is merely absent.
  if (std::getenv("WAYLAND_DISPLAY") == nullptr) glfwInitHint(GLFW_PLATFORM, GLFW_PLATFORM_X11);
  if (!glfwInit()) {
    FailInGlfw("there is no display to draw on", "use `ssh -X` or `xvfb-run`, or `nnc-view report`, which needs none");
  }
  {
    const std::lock_guard lock(glfw_mutex);
    has_glfw = true;
  }
  glfwWindowHint(GLFW_CONTEXT_VERSION_MAJOR, 3);
  glfwWindowHint(GLFW_CONTEXT_VERSION_MINOR, 0);
  glfwWindowHint(GLFW_DEPTH_BITS, 0);
  glfwWindowHint(GLFW_STENCIL_BITS, 0);
  glfwWindowHint(GLFW_VISIBLE, !options.off_screen);
  glfwWindowHint(GLFW_SCALE_TO_MONITOR, options.scale == 0);
  glfwWindowHintString(GLFW_X11_CLASS_NAME, "nnc-view");
  glfwWindowHintString(GLFW_X11_INSTANCE_NAME, "nnc-view");
  glfwWindowHintString(GLFW_WAYLAND_APP_ID, "nnc-view");
  const double scale = options.scale == 0 ? 1 : options.scale;
  pixels_ = ImVec2(std::round(options.width * scale), std::round(options.height * scale));
  window_ = glfwCreateWindow(options.off_screen ? 16 : pixels_.x, options.off_screen ? 16 : pixels_.y, "nnc-view",
                             nullptr, nullptr);
  if (window_ == nullptr) FailInGlfw("cannot open a window", "it takes OpenGL 3.0, which Mesa gives any display");
  glfwMakeContextCurrent(window_);
  if (options.off_screen && !DrawOffScreen(pixels_))
    FailInGlfw("cannot draw a picture so large", "choose a smaller one");
  ImGui_ImplOpenGL3_Init("#version 130");
  if (options.off_screen) return;

  float monitor_scale = 1;
  glfwGetWindowContentScale(window_, &monitor_scale, nullptr);
  const double units = options.scale != 0 ? scale : glfwGetPlatform() == GLFW_PLATFORM_X11 ? monitor_scale : 1;
  glfwSetWindowSizeLimits(window_, kMinWindowWidth * units, kMinWindowHeight * units, GLFW_DONT_CARE, GLFW_DONT_CARE);
  // Sleep sets the pace. Waiting for the screen as well would hang a window that Wayland does not show.
  glfwSwapInterval(0);
  glfwSetWindowUserPointer(window_, this);
  glfwSetWindowRefreshCallback(window_, [](GLFWwindow* window) { Owner(window).is_damaged_ = true; });
  glfwSetFramebufferSizeCallback(window_, [](GLFWwindow* window, int, int) { Owner(window).is_damaged_ = true; });
  glfwSetWindowContentScaleCallback(window_,
                                    [](GLFWwindow* window, float, float) { Owner(window).is_damaged_ = true; });
  glfwSetDropCallback(window_, [](GLFWwindow* window, int, const char** paths) {
    Owner(window).shell_.Open(paths[0]);
    Owner(window).is_damaged_ = true;
  });
  ImGui_ImplGlfw_InitForOpenGL(window_, true);
}

Window::~Window() {
  ImGui_ImplOpenGL3_Shutdown();
  if (!options_.off_screen) ImGui_ImplGlfw_Shutdown();
  StopGlfw();
}

ImVec2 Window::size() const { return ImGui::GetIO().DisplaySize; }

double Window::TimeForNews() const {
  const bool awaits_answer = glfwGetTime() < last_input_ + 1;
  return last_news_ + (awaits_answer ? kAnswerSeconds : std::max(kNewsSeconds, kRestPerFrame * frame_seconds_));
}

void Window::Sleep(double most_seconds) {
  const double end = std::min(glfwGetTime() + most_seconds, last_frame_ + shell_.seconds_to_sleep());
  for (glfwPollEvents(); !glfwWindowShouldClose(window_);) {
    double due = has_news ? std::min(end, TimeForNews()) : end;
    if (is_damaged_ || shell_.is_restless()) due = std::min(due, last_frame_ + kFrameSeconds);
    const double left = due - glfwGetTime();
    if (left <= 0) return;
    std::isinf(left) ? glfwWaitEvents() : glfwWaitEventsTimeout(left);
  }
}

// ImGui works in points here, whatever GLFW counts in.
void Window::PrepareFrame() {
  ImGuiIO& io = ImGui::GetIO();
  ImGui_ImplOpenGL3_NewFrame();
  float scale = options_.scale;
  if (options_.off_screen) {
    io.DeltaTime = std::max(glfwGetTime() - last_frame_, kFrameSeconds);
  } else {
    ImGui_ImplGlfw_NewFrame();
    if (scale == 0) glfwGetWindowContentScale(window_, &scale, nullptr);
    pixels_ = {io.DisplaySize.x * io.DisplayFramebufferScale.x, io.DisplaySize.y * io.DisplayFramebufferScale.y};
    const float points_per_unit = io.DisplayFramebufferScale.x / scale;
    for (ImGuiInputEvent& event : GImGui->InputEventsQueue) {
      if (event.EventId <= last_event_) continue;
      last_event_ = event.EventId;
      if (event.Type != ImGuiInputEventType_MousePos) {
        last_input_ = glfwGetTime();
      } else if (event.MousePos.PosX != -FLT_MAX) {
        event.MousePos.PosX = std::floor(event.MousePos.PosX * points_per_unit);
        event.MousePos.PosY = std::floor(event.MousePos.PosY * points_per_unit);
      }
    }
    // The sleep is over before the input, or else a transition that it starts would be too.
    if (!GImGui->InputEventsQueue.empty() && io.DeltaTime > 2 * kFrameSeconds) {
      GImGui->Time += std::exchange(io.DeltaTime, kFrameSeconds) - kFrameSeconds;
    }
  }
  // The renderer rounds the product down.
  io.DisplaySize = {(pixels_.x + 0.01f) / scale, (pixels_.y + 0.01f) / scale};
  io.DisplayFramebufferScale = {scale, scale};
}

void Window::Paint() {
  const ImVec4 background = ImGui::ColorConvertU32ToFloat4(CurrentTheme().panel);
  glClearColor(background.x, background.y, background.z, 1);
  glClear(GL_COLOR_BUFFER_BIT);
  SnapGlyphsToPixels();
  ImGui_ImplOpenGL3_RenderDrawData(ImGui::GetDrawData());
}

bool Window::Turn(double most_seconds) {
  Sleep(most_seconds);
  PrepareFrame();
  last_frame_ = glfwGetTime();
  const bool takes_news = last_frame_ >= TimeForNews();
  if (takes_news && has_news.exchange(false)) last_news_ = last_frame_;
  is_damaged_ |= shell_.Frame(takes_news);

  for (ImTextureData* texture : ImGui::GetPlatformIO().Textures) {
    if (texture->Status != ImTextureStatus_OK) ImGui_ImplOpenGL3_UpdateTexture(texture);
  }
  if (std::exchange(is_damaged_, false) && !options_.off_screen && !glfwGetWindowAttrib(window_, GLFW_ICONIFIED)) {
    Paint();
    glfwSwapBuffers(window_);
    frame_seconds_ = std::min(glfwGetTime() - last_frame_, 0.2);
  }
  const State& state = shell_.state();
  const bool has_name = state.has_run() && !state.run().info().name.empty();
  const std::string title =
      has_name ? record::Printable(state.run().info().name.substr(0, 200)) + " – nnc-view" : "nnc-view";
  if (std::exchange(title_, title) != title) glfwSetWindowTitle(window_, title.c_str());
  return !glfwWindowShouldClose(window_) && !shell_.wants_to_quit();
}

Window::Pixels Window::ReadPixels() {
  Paint();
  Pixels pixels = {.width = static_cast<int>(pixels_.x), .height = static_cast<int>(pixels_.y)};
  pixels.bytes.resize(size_t{3} * pixels.width * pixels.height);
  glPixelStorei(GL_PACK_ALIGNMENT, 1);
  glReadPixels(0, 0, pixels.width, pixels.height, GL_RGB, GL_UNSIGNED_BYTE, pixels.bytes.data());
  return pixels;
}

}  // namespace nnc::viewer
