#include "viz/viewer/state.h"

#include <imgui.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"
#include "nnc/core/spelling.h"

namespace nnc::viewer {
namespace {

using analysis::kNone;

constexpr int kMaxHistory = 200;
constexpr int kMaxRecentFiles = 8;
// Each costs the trainer time, and all must fit in one request.
constexpr int kMaxWatches = 64;

bool operator==(const record::Watch& a, const record::Watch& b) {
  return a.paths == b.paths && a.every_step == b.every_step &&
         std::ranges::equal(a.views, b.views,
                            [](const auto& x, const auto& y) { return x.path == y.path && x.window == y.window; });
}

void Remember(const analysis::Run& run, std::vector<std::string>& files) {
  if (run.kind() == analysis::Run::Kind::kLive || run.path().empty()) return;
  const std::string file = std::filesystem::absolute(run.path()).lexically_normal();
  std::erase(files, file);
  files.insert(files.begin(), file);
  if (files.size() > kMaxRecentFiles) files.resize(kMaxRecentFiles);
}

}  // namespace

State::State(Surroundings surroundings)
    : surroundings_(std::move(surroundings)), source_root_(surroundings_.source_root) {}

void State::Open(const std::filesystem::path& path) { SetRun(surroundings_.open(path)); }
void State::OpenOther(const std::filesystem::path& path) { SetOther(surroundings_.open(path)); }

void State::SetRun(std::unique_ptr<analysis::Run> run) {
  if (run) Remember(*run, recent_files);
  next_run_ = std::move(run);
  next_cursor_ = analysis::kLatest;
}

void State::SetOther(std::unique_ptr<analysis::Run> run) {
  if (run) Remember(*run, recent_files);
  next_other_ = std::move(run);
}

const std::vector<Surroundings::LiveRun>& State::live_runs() {
  const double now = std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  if (live_runs_time_ && now - *live_runs_time_ < 0.9) return live_runs_;
  const bool is_first = !std::exchange(live_runs_time_, now);
  try {
    live_runs_ = surroundings_.list_live_runs();
  } catch (const Error& error) {
    live_runs_.clear();
    if (is_first) Notify(std::string(error.cause()), true);
  }
  return live_runs_;
}

int64_t State::step() const { return run_ ? std::min(cursor_, run_->last_step()) : 0; }

void State::Select(Item item) { index_ ? Select(*index_, item) : Select(Place()); }

void State::Select(const analysis::Index& index, Item item) {
  Select(item ? Place{item.kind, index.path(item)} : Place());
}

void State::Select(Place place) {
  if (place.kind != Item::Kind::kNothing && (history_.empty() || history_[history_position_] != place)) {
    history_.resize(history_position_ + 1);
    if (history_.size() == kMaxHistory) history_.erase(history_.begin());
    history_.push_back(place);
    history_position_ = static_cast<int>(history_.size()) - 1;
  }
  place_ = std::move(place);
  Arrive();
}

bool State::CanGo(int direction) const {
  // With nothing selected, the way back starts at the last selection itself.
  if (direction < 0 && place_.kind == Item::Kind::kNothing) return !history_.empty();
  return history_position_ + direction >= 0 && history_position_ + direction < std::ssize(history_);
}

void State::Go(int direction) {
  if (!CanGo(direction)) return;
  if (direction > 0 || place_.kind != Item::Kind::kNothing) history_position_ += direction;
  place_ = history_[history_position_];
  Arrive();
}

void State::Arrive() {
  ++selection_version_;
  revealed_ = false;
  Resolve();
}

void State::Resolve() {
  selection_ = index_ && place_.kind != Item::Kind::kNothing ? index_->Find(place_.kind, place_.path) : Item();
  selected_ops_ = selection_ ? index_->OpsOf(selection_) : std::vector<int>();
  if (selection_ && !std::exchange(revealed_, true)) Reveal();
}

void State::Reveal() {
  for (int group = index_->GroupOf(selection_); group != kNone; group = index_->groups()[group].parent) {
    SetExpanded(group, true);
  }
}

bool State::IsExpanded(int group) const { return group == 0 || expanded_.contains(index_->groups()[group].path); }

void State::SetExpanded(int group, bool expanded) {
  if (group == 0) return;
  const std::string& path = index_->groups()[group].path;
  expansion_version_ += expanded ? expanded_.insert(path).second : expanded_.erase(path) > 0;
}

// A repeat's path names its first and its last member, so it changes when one comes or goes.
void State::KeepRepeatsOpen(const analysis::Index& next) {
  using analysis::Group;
  for (const Group& repeat : index_->groups()) {
    if (repeat.kind != Group::Kind::kRepeat) continue;
    for (const int member : repeat.groups) {
      const Item same = next.Find(Item::Kind::kGroup, index_->groups()[member].path);
      if (!same) continue;
      const Group& around = next.groups()[next.groups()[same.id].parent];
      if (around.kind != Group::Kind::kRepeat || around.path == repeat.path) continue;
      expansion_version_ +=
          expanded_.contains(repeat.path) ? expanded_.insert(around.path).second : expanded_.erase(around.path) > 0;
    }
  }
}

void State::CollapseAll() {
  expanded_.clear();
  ++expansion_version_;
}

bool State::IsWatched(int value) const {
  return value != kNone && std::ranges::find(watches_, index_->path(Item::Value(value))) != watches_.end();
}

void State::ToggleWatch(const std::string& path) {
  // The path may be one of the list's own.
  if (const auto found = std::ranges::find(watches_, path); found != watches_.end()) {
    watches_.erase(found);
  } else if (watches_.size() == kMaxWatches) {
    Notify(absl::StrCat("At most ", kMaxWatches, " values can be watched. Remove a watch first."), true);
  } else {
    watches_.push_back(path);
  }
}

void State::Want(int value) {
  if (value != kNone) wanted_.paths.push_back(index_->path(Item::Value(value)));
}

void State::Want(int value, const record::Window& window) {
  if (value != kNone) wanted_.views.push_back({index_->path(Item::Value(value)), window});
}

void State::Show(PanelId panel, bool focus) {
  shown_ = panel;
  if (focus) focus_ = panel;
}

void State::Notify(std::string text, bool is_failure) { notice_ = {std::move(text), is_failure}; }

void State::Copy(const std::string& text) {
  ImGui::SetClipboardText(text.c_str());
  const auto lines = std::ranges::count(text, '\n') + !text.ends_with('\n');
  Notify(lines > 1 ? absl::StrCat("Copied ", lines, " lines") : "Copied " + text.substr(0, text.find('\n')));
}

void State::Edit(int op) {
  if (op == kNone || index_->graph().ops[op].file == kNone) return Notify("No source line is known for this.");
  const record::Op& written = index_->graph().ops[op];
  const std::string& name = index_->graph().files[written.file];
  try {
    const std::optional<std::filesystem::path> file = source_root_.Resolve(name);
    if (!file) {
      Fail(absl::StrCat(Quoted(name), " is not under ", source_root_.folder().string(),
                        ". Start nnc-view in the program's source folder, or name that with --source-root."));
    }
    surroundings_.edit(*file, written.line);
    Notify("Opening " + index_->SourceLine(op));
  } catch (const Error& error) {
    Notify(std::string(error.cause()), true);
  }
}

void State::Refresh(bool take_news) {
  bool changed = next_run_.has_value() || next_cursor_ != cursor_;
  if (next_run_) {
    // The selection and the watches stay: the next run is often the same model, started again.
    run_ = *std::exchange(next_run_, std::nullopt);
    sent_watch_ = {};
    ++run_version_;
  }
  cursor_ = next_cursor_;
  changed |= take_news && run_ && run_->Poll();
  version_ += changed;

  bool other_changed = next_other_.has_value();
  if (next_other_) other_ = *std::exchange(next_other_, std::nullopt);
  other_changed |= take_news && other_ && other_->Poll();
  other_version_ += other_changed;

  if (auto index = run_ ? run_->IndexAt(cursor_) : nullptr; index != index_) {
    if (index_ && index) KeepRepeatsOpen(*index);
    index_ = std::move(index);
    ++index_version_;
    hovered_ = {};
    Resolve();
  }
}

bool State::FinishFrame() {
  record::Watch watch = std::exchange(wanted_, {});
  watch.every_step = every_step;
  watch.paths.insert(watch.paths.end(), watches_.begin(), watches_.end());
  if (selection_ && index_->ValueOf(selection_) != kNone) {
    watch.paths.push_back(index_->path(Item::Value(index_->ValueOf(selection_))));
  } else if (place_.kind == Item::Kind::kOp || place_.kind == Item::Kind::kValue) {
    // It is in some steps' graphs only. An op's first result has the op's path.
    watch.paths.push_back(place_.path);
  }
  std::ranges::sort(watch.paths);
  watch.paths.erase(std::ranges::unique(watch.paths).begin(), watch.paths.end());
  if (run_ && !(watch == sent_watch_)) {
    run_->Send(watch);
    sent_watch_ = std::move(watch);
  }
  const Item before = std::exchange(hovered_, std::exchange(next_hovered_, {}));
  return before != hovered_ || next_run_ || next_other_ || next_cursor_ != cursor_ || shown_ || notice_;
}

std::optional<PanelId> State::TakeShown() { return std::exchange(shown_, std::nullopt); }
std::optional<State::Notice> State::TakeNotice() { return std::exchange(notice_, std::nullopt); }

}  // namespace nnc::viewer
