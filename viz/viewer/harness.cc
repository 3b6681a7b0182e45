#include "viz/viewer/harness.h"

#include <gtest/gtest.h>
#include <imgui_internal.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

namespace nnc::viewer {
namespace {

constexpr auto kPatience = std::chrono::seconds(20);
// Of a transition, after which a busy panel must be waiting for a thread.
constexpr int kFramesAtFullSpeed = 30;

// Plays the renderer, which has to say that it has the font atlas.
void AcceptTextures() {
  for (ImTextureData* texture : ImGui::GetPlatformIO().Textures) {
    const bool goes = texture->Status == ImTextureStatus_WantDestroy || texture->Status == ImTextureStatus_Destroyed;
    texture->SetTexID(goes ? ImTextureID_Invalid : 1);
    texture->SetStatus(goes ? ImTextureStatus_Destroyed : ImTextureStatus_OK);
  }
}

// On a US keyboard, or 0.
char CharacterOf(ImGuiKeyChord chord) {
  const int key = chord & ~ImGuiMod_Mask_;
  if (chord & (ImGuiMod_Ctrl | ImGuiMod_Alt)) return 0;
  const bool shift = chord & ImGuiMod_Shift;
  if (key >= ImGuiKey_A && key <= ImGuiKey_Z) return (shift ? 'A' : 'a') + (key - ImGuiKey_A);
  if (key >= ImGuiKey_0 && key <= ImGuiKey_9) return (shift ? ")!@#$%^&*(" : "0123456789")[key - ImGuiKey_0];
  if (key >= ImGuiKey_Apostrophe && key <= ImGuiKey_GraveAccent) {
    return (shift ? "\"<_>?:+{|}~" : "',-./;=[\\]`")[key - ImGuiKey_Apostrophe];
  }
  return key == ImGuiKey_Space ? ' ' : 0;
}

}  // namespace

Harness::Harness(const PanelMaker& make_panels) : Harness(make_panels, Options()) {}

Harness::Harness(const PanelMaker& make_panels, Options options)
    : shell_(std::make_unique<Shell>(make_panels, std::move(options.preferences), std::move(options.surroundings))) {
  ImGuiIO& io = ImGui::GetIO();
  io.BackendFlags |= ImGuiBackendFlags_RendererHasTextures | ImGuiBackendFlags_RendererHasVtxOffset;
  io.DisplaySize = options.size;
  io.DisplayFramebufferScale = {options.scale, options.scale};
  io.DeltaTime = 1.0f / 60;
  GImGui->ErrorCallback = [](ImGuiContext*, void*, const char* message) { ADD_FAILURE() << "ImGui: " << message; };
  ImGuiPlatformIO& platform = ImGui::GetPlatformIO();
  platform.Platform_ClipboardUserData = &clipboard_;
  static constexpr auto kClipboard = [](ImGuiContext* context) {
    return static_cast<std::string*>(context->PlatformIO.Platform_ClipboardUserData);
  };
  platform.Platform_SetClipboardTextFn = [](ImGuiContext* context, const char* text) { *kClipboard(context) = text; };
  platform.Platform_GetClipboardTextFn = [](ImGuiContext* context) { return kClipboard(context)->c_str(); };
  Settle();
}

Harness::~Harness() = default;

void Harness::Open(std::unique_ptr<analysis::Run> run) {
  state().SetRun(std::move(run));
  Settle();
}

void Harness::Frame(bool take_news) {
  shell_->Frame(take_news);
  AcceptTextures();
  for (const std::string& error : shell_->errors()) ADD_FAILURE() << error;
}

void Harness::Settle() {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  Frame();
  for (int frames = 0; shell_->is_restless(); ++frames) {
    ASSERT_LT(std::chrono::steady_clock::now(), deadline) << "the viewer never comes to rest";
    if (frames > kFramesAtFullSpeed) std::this_thread::sleep_for(std::chrono::milliseconds(10));
    Frame(false);
  }
}

bool Harness::Until(const std::function<bool()>& holds) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  for (Settle(); !holds(); Settle()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return true;
}

void Harness::Press(ImGuiKeyChord chord) {
  ImGuiIO& io = ImGui::GetIO();
  for (const bool down : {true, false}) {
    for (const ImGuiKey modifier : {ImGuiMod_Ctrl, ImGuiMod_Shift, ImGuiMod_Alt}) {
      if (chord & modifier) io.AddKeyEvent(modifier, down);
    }
    io.AddKeyEvent(static_cast<ImGuiKey>(chord & ~ImGuiMod_Mask_), down);
    if (down && CharacterOf(chord) != 0) io.AddInputCharacter(CharacterOf(chord));
    Frame();
  }
  Settle();
}

void Harness::Type(std::string_view text) {
  ImGui::GetIO().AddInputCharactersUTF8(std::string(text).c_str());
  Settle();
}

void Harness::Run(std::string_view command_id) {
  EXPECT_TRUE(shell_->commands().IsEnabled(command_id)) << command_id;
  shell_->Run(command_id);
  Settle();
}

void Harness::MoveTo(ImVec2 point) {
  ImGui::GetIO().AddMousePosEvent(point.x, point.y);
  Settle();
}

void Harness::Click(ImVec2 point, int times) {
  // Long enough after the last for it not to be the second of a double click.
  GImGui->Time += 1;
  MoveTo(point);
  for (int i = 0; i < 2 * times; ++i) ImGui::GetIO().AddMouseButtonEvent(ImGuiMouseButton_Left, i % 2 == 0);
  Settle();
}

void Harness::Click(std::string_view text, std::optional<PanelId> panel, int times) {
  const std::optional<DrawnText> found = Find(text, panel);
  ASSERT_TRUE(found) << "there is no \"" << text << "\" to click among:\n" << Dump(panel);
  Click(found->center(), times);
}

void Harness::Drag(ImVec2 from, ImVec2 to) {
  ImGuiIO& io = ImGui::GetIO();
  GImGui->Time += 1;
  MoveTo(from);
  io.AddMouseButtonEvent(ImGuiMouseButton_Left, true);
  for (const float share : {0.0f, 0.5f, 1.0f, 1.0f}) {
    const ImVec2 point = ImLerp(from, to, share);
    io.AddMousePosEvent(point.x, point.y);
    Frame();
  }
  io.AddMouseButtonEvent(ImGuiMouseButton_Left, false);
  Settle();
}

void Harness::Wheel(ImVec2 point, float notches) {
  MoveTo(point);
  ImGui::GetIO().AddMouseWheelEvent(0, notches);
  Settle();
}

std::vector<DrawnText> Harness::Texts(std::optional<PanelId> panel) {
  std::vector<DrawnText> texts = ReadDrawnText();
  if (!panel) return texts;
  const ImRect area = shell_->AreaOf(*panel);
  std::erase_if(texts, [&](const DrawnText& text) { return !area.Contains(text.center()); });
  return texts;
}

std::optional<DrawnText> Harness::Find(std::string_view text, std::optional<PanelId> panel) {
  const std::vector<DrawnText> texts = Texts(panel);
  auto found = std::ranges::find(texts, text, &DrawnText::text);
  if (found == texts.end()) {
    found =
        std::ranges::find_if(texts, [&](const DrawnText& drawn) { return drawn.text.find(text) != std::string::npos; });
  }
  return found == texts.end() ? std::nullopt : std::optional(*found);
}

std::string Harness::Dump(std::optional<PanelId> panel) {
  std::string dump;
  for (const DrawnText& text : Texts(panel)) dump += text.text + '\n';
  return dump;
}

}  // namespace nnc::viewer
