#include "viz/viewer/run_bar.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "viz/record/labels.h"

namespace nnc::viewer {
namespace {

using analysis::Run;
using RunState = record::Status::State;
using Key = Command::Key;

constexpr int kLossPoints = 600;
constexpr float kMinScrubberWidth = 64;

struct Standing {
  std::string_view word;
  Tone tone;
  std::string_view meaning;
};

Standing StandingOf(const Run& run, std::optional<bool> wants_pause) {
  const RunState state = run.status().state;
  if (run.kind() == Run::Kind::kModel) return {"Model", Tone::kPlain, "A merged model: a graph, and no steps."};
  if (state == RunState::kFailed || (!run.connected() && !run.failures().empty())) {
    return {"Failed", Tone::kFailure, "A step failed. The Problems panel says where."};
  }
  if (run.kind() == Run::Kind::kRecording) return {"Recording", Tone::kPlain, "Only what was recorded can be shown."};
  if (state == RunState::kFinished)
    return {"Finished", Tone::kPlain, "Training has ended. What arrived is still here."};
  if (state == RunState::kStopped) return {"Stopped", Tone::kPlain, "Training was stopped before its end."};
  if (!run.connected()) return {"Lost", Tone::kWarning, "The trainer is gone. What arrived is still here."};
  if (state == RunState::kPaused) return {"Paused", Tone::kAccent, "Training resumes if this window closes."};
  if (wants_pause == true) return {"Pausing…", Tone::kAccent, "It stops after this step."};
  return {"Running", Tone::kAccent, "Attached to a live run."};
}

void Divider() {
  ImGui::SameLine(0, 1.5f * kGrid);
  const ImVec2 at = AddLineItem(1);
  DrawHairline(ImGui::GetWindowDrawList(), {at.x, at.y - 2}, {at.x, at.y + kLineHeight + 2});
  ImGui::SameLine(0, 1.5f * kGrid);
}

// As wide as `widest`, so that nothing moves while the number runs.
void Reading(std::string_view name, std::string_view number, std::string_view widest, Color color = 0) {
  const TextStyle style = {.font = Font::kMono, .color = color};
  Text(name, Secondary());
  ImGui::SameLine(0, 6);
  Text(number, style, std::max(TextWidth(widest, style), TextWidth(number, style)));
}

std::optional<double> LossAt(const Run& run, int64_t step) {
  if (const std::optional<record::Progress> progress = run.ProgressAt(step); progress && progress->step == step) {
    return progress->loss;
  }
  // A step that failed has only samples.
  const auto failure = std::ranges::find(run.failures(), step, &record::Problem::step);
  const auto index = failure == run.failures().end() ? nullptr : run.IndexOf(failure->program);
  if (index == nullptr || index->graph().loss == analysis::kNone) return std::nullopt;
  const auto found = run.SampleAt(index->path(Item::Value(index->graph().loss)), step);
  if (!found || found->step != step) return std::nullopt;
  const record::Statistics& loss = found->sample.statistics;
  return loss.nans > 0 ? NAN : loss.infinities > 0 ? INFINITY : loss.mean;
}

std::string LossText(std::optional<double> loss) { return loss ? FormatNumber(*loss) : "–"; }

}  // namespace

RunBar::RunBar(State& state, Commands& commands) : state_(state), commands_(commands) { AddCommands(); }

bool RunBar::IsLive() const {
  if (!state_.has_run() || !state_.run().connected()) return false;
  return state_.run().status().state == RunState::kRunning || state_.run().status().state == RunState::kPaused;
}

bool RunBar::IsPaused() const { return wants_pause_.value_or(state_.run().status().state == RunState::kPaused); }

void RunBar::Steer(record::Control control) {
  state_.run().Send(control);
  wants_pause_ = control != record::Control::kResume;
  if (control != record::Control::kPause) state_.SetCursor(analysis::kLatest);
}

void RunBar::MoveCursor(int64_t step) {
  state_.SetCursor(step >= state_.run().last_step() ? analysis::kLatest : std::max(step, state_.run().first_step()));
}

void RunBar::AddCommands() {
  const auto is_live = [this] { return IsLive(); };
  commands_.Add({.id = "run.pause",
                 .title = "Pause or resume training",
                 .keys = {ImGuiKey_Space},
                 .enabled = is_live,
                 .run = [this] { Steer(IsPaused() ? record::Control::kResume : record::Control::kPause); }});
  commands_.Add({.id = "run.step", .title = "Run one step", .keys = {Key('.')}, .enabled = is_live, .run = [this] {
                   Steer(record::Control::kRunOneStep);
                 }});
  commands_.Add(
      {.id = "run.every_step", .title = "Sample every step, or only now and then", .enabled = is_live, .run = [this] {
         state_.every_step = !state_.every_step;
         state_.Notify(state_.every_step ? "Every stored value is sampled at every step, which slows training."
                                         : "Values are sampled now and then.");
       }});

  const auto add_move = [this](const char* id, const char* title, Key key,
                               std::function<int64_t(const Run&, int64_t)> to) {
    commands_.Add({.id = id,
                   .title = title,
                   .keys = {key},
                   .enabled = [this] { return state_.has_run() && state_.run().has_steps(); },
                   .run = [this, to = std::move(to)] { MoveCursor(to(state_.run(), state_.step())); }});
  };
  add_move("cursor.earlier", "Go to the previous sampled step", Key('['),
           [](const Run& run, int64_t step) { return run.SampledBefore(step).value_or(step - 1); });
  add_move("cursor.later", "Go to the next sampled step", Key(']'),
           [](const Run& run, int64_t step) { return run.SampledAfter(step).value_or(run.last_step()); });
  add_move("cursor.back", "Go back one step", Key('{'), [](const Run&, int64_t step) { return step - 1; });
  add_move("cursor.on", "Go on one step", Key('}'),
           [](const Run& run, int64_t step) { return step + (step < run.last_step()); });
  add_move("cursor.first", "Go to the first step", ImGuiKey_Home,
           [](const Run& run, int64_t) { return run.first_step(); });
  add_move("cursor.follow", "Follow the latest step", ImGuiKey_End,
           [](const Run&, int64_t) { return analysis::kLatest; });
}

void RunBar::DrawState() {
  const Run& run = state_.run();
  const record::RunInfo& info = run.info();
  const std::string name = info.name.empty() ? run.path().filename().string() : info.name;
  const TextStyle strong = {.font = Font::kStrong};
  Text(name, strong, std::clamp(TextWidth(name, strong), 1.0f, ImGui::GetWindowWidth() / 8));
  Tooltip(absl::StrCat(name, "\n", run.path().string(), "\n", info.device, ", ", info.threads,
                       info.threads == 1 ? " thread" : " threads", ", process ", info.process));
  ImGui::SameLine();
  const Standing standing = StandingOf(run, wants_pause_);
  const float left = ImGui::GetCursorPosX();
  Chip(standing.word, standing.tone);
  Tooltip(standing.meaning);
  if (!IsLive()) return;
  ImGui::SameLine(left + ChipWidth("Pausing…") + kGrid / 2);
  commands_.Button("run.pause", "", {.icon = IsPaused() ? Icon::kPlay : Icon::kPause});
  ImGui::SameLine(0, kGrid / 2);
  commands_.Button("run.step", "", {.icon = Icon::kStep});
}

void RunBar::DrawReadings() {
  const Run& run = state_.run();
  const std::optional<record::Progress> progress = run.ProgressAt(state_.cursor());
  // A step's samples may arrive before its loss.
  const int64_t step = progress && state_.following() && IsLive() ? progress->step : state_.step();
  // While it waits, the values are those of the step that is about to run, which has no loss yet.
  const bool waits = state_.following() && IsLive() && run.status().state == RunState::kPaused;
  Reading("step", FormatCount(waits ? run.status().step : step), FormatCount(std::max<int64_t>(run.last_step(), 100)));
  if (!waits && progress && progress->step == step) Tooltip("It took " + record::FormatSeconds(progress->seconds));
  ImGui::SameLine(0, 1.5f * kGrid);
  const std::optional<double> loss = LossAt(run, step);
  Reading(waits ? "last loss" : "loss", LossText(loss), "0.001234",
          loss && !std::isfinite(*loss) ? CurrentTheme().failure : 0);
}

void RunBar::UpdateLoss() {
  const Run& run = state_.run();
  if (std::exchange(loss_revision_, run.revision()) == run.revision()) return;
  const analysis::Series all = run.Loss(kLossPoints);
  loss_ = {};
  for (size_t i = 0; i < all.steps.size(); ++i) {
    // A step that has no loss is a gap, which must not look like a loss that is NaN.
    if (std::isnan(all.values[i]) && !std::isnan(LossAt(run, all.steps[i]).value_or(0))) continue;
    loss_.steps.push_back(all.steps[i]);
    loss_.values.push_back(all.values[i]);
  }
}

void RunBar::DrawScrubber(float width) {
  UpdateLoss();
  const Run& run = state_.run();
  const Theme& theme = CurrentTheme();
  const ImVec2 min = ImGui::GetCursorScreenPos();
  const ImVec2 max = {min.x + width, min.y + kRowHeight};
  ImDrawList* list = ImGui::GetWindowDrawList();
  list->AddRectFilled({min.x, min.y - 2}, {max.x, max.y + 2}, theme.canvas, kCorner);

  const double first = run.first_step();
  const double last = run.last_step();
  const float left = min.x + 6;
  const float length = width - 12;
  const auto x_of = [&](double step) {
    return std::round(left + length * (last > first ? (step - first) / (last - first) : 1));
  };
  ImGui::BeginGroup();
  ImGui::SetCursorScreenPos({left - 1, min.y - (kRowHeight - kLineHeight) / 2});
  Sparkline(loss_.steps, loss_.values, {length + 2, kRowHeight},
            {.logarithmic = std::ranges::none_of(loss_.values, [](double loss) { return loss <= 0; }),
             .first = first,
             .last = last});
  ImGui::SetCursorScreenPos(min);
  ImGui::InvisibleButton("scrubber", {width, kRowHeight});
  const bool is_held = ImGui::IsItemActive();
  const bool is_hovered = ImGui::IsItemHovered();
  ImGui::EndGroup();

  const auto mark = [&](float x, Color color) {
    list->AddRectFilled({x - 0.5f, min.y - 2}, {x + 0.5f, max.y + 2}, color);
    list->AddTriangleFilled({x - 4, min.y - 2}, {x + 4, min.y - 2}, {x, min.y + 3}, color);
  };
  mark(x_of(state_.step()) + 0.5f, theme.text);
  for (const record::Problem& failure : run.failures()) mark(x_of(failure.step) + 0.5f, theme.failure);
  if (!is_held && !is_hovered) return;
  const double share = std::clamp((ImGui::GetMousePos().x - left) / length, 0.0f, 1.0f);
  const int64_t step = share == 1 ? run.last_step() : run.first_step() + std::llround(share * (last - first));
  if (is_held) MoveCursor(step);
  DrawHairline(list, {static_cast<float>(x_of(step)), min.y}, {static_cast<float>(x_of(step)), max.y}, theme.edge);
  if (ImGui::BeginTooltip()) {
    Text(absl::StrCat("step ", FormatCount(step), "  ·  loss ", LossText(LossAt(run, step))));
    ImGui::EndTooltip();
  }
}

void RunBar::Draw() {
  if (std::exchange(run_version_, state_.run_version()) != state_.run_version()) {
    wants_pause_.reset();
    loss_revision_.reset();
  }
  if (state_.has_run() && wants_pause_ == (state_.run().status().state == RunState::kPaused)) wants_pause_.reset();

  const bool is_wide = ImGui::GetWindowWidth() >= 1100;
  const std::string_view search = is_wide ? "Search" : "";
  const float tools_left =
      ImGui::GetWindowWidth() - kGrid - 2 * kRowHeight - kGrid - ButtonWidth(search, {.icon = Icon::kSearch});
  ImGui::SetCursorPos({kGrid, kGrid});
  commands_.Button("palette", "", {.icon = Icon::kMenu, .flat = true});
  ImGui::SameLine();
  if (state_.has_run()) DrawState();
  if (state_.has_run() && state_.run().has_steps()) {
    Divider();
    DrawReadings();
    const record::Status& status = state_.run().status();
    const std::string dropped =
        status.dropped > 0 ? absl::StrCat(FormatCount(status.dropped), is_wide ? " dropped" : "") : "";
    const std::string_view follow = !is_wide ? "" : IsLive() ? "Live" : "Latest";
    const ButtonStyle follow_style = {.icon = Icon::kEnd, .on = state_.following()};
    ImGui::SameLine();
    const float room = tools_left - ImGui::GetCursorPosX() - ButtonWidth(follow, follow_style) - 4 * kGrid -
                       (dropped.empty() ? 0 : ChipWidth(dropped, Tone::kWarning) + kGrid);
    if (room >= kMinScrubberWidth) {
      DrawScrubber(room);
      ImGui::SameLine();
    }
    ImGui::SetCursorPosY(kGrid);
    commands_.Button("cursor.follow", follow, follow_style);
    if (!dropped.empty()) {
      ImGui::SameLine();
      Chip(dropped, Tone::kWarning);
      Tooltip("Records that the trainer left out so as not to wait for a viewer. They are gaps here.");
    }
  }
  ImGui::SetCursorPos({tools_left, kGrid});
  commands_.Button("search", search, {.icon = Icon::kSearch, .flat = true});
  ImGui::SameLine(0, kGrid / 2);
  commands_.Button("theme", "", {.icon = Icon::kTheme, .flat = true});
  ImGui::SameLine(0, kGrid / 2);
  commands_.Button("help", "", {.icon = Icon::kHelp, .flat = true});
}

}  // namespace nnc::viewer
