#include "viz/viewer/panels/base.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "viz/viewer/panels/panels.h"

namespace nnc::viewer {

std::vector<std::unique_ptr<Panel>> MakePanels(State& state, Commands& commands) {
  const panels::Context context = {state, commands, std::make_shared<panels::Results>(state)};
  std::vector<std::unique_ptr<Panel>> made;
  for (const auto make : {panels::MakeInspector, panels::MakeProblems, panels::MakePasses, panels::MakeTime,
                          panels::MakeMemory, panels::MakeLearning, panels::MakeDiff}) {
    made.push_back(make(context));
  }
  return made;
}

namespace panels {

using Track = analysis::Run::Track;

const analysis::Learning& Results::learning() {
  const analysis::Run& run = state_.run();
  const auto health = run.HealthAt(state_.cursor());
  return learning_.Get({state_.run_version(), health ? health->step : -1, run.revision(Track::kHealth)},
                       [&] { return analysis::AssessLearning(run, state_.cursor()); });
}

const std::vector<analysis::Finding>& Results::findings() {
  return findings_.Get({state_.run_version(), state_.version()},
                       [&] { return analysis::FindProblems(state_.run(), state_.cursor(), learning()); });
}

const std::optional<analysis::TimeProfile>& Results::time() {
  const analysis::Run& run = state_.run();
  const auto timeline = run.TimelineAt(state_.cursor());
  return time_.Get({state_.run_version(), timeline ? timeline->step : -1, run.revision(Track::kTimeline)},
                   [&] { return analysis::ProfileTime(run, state_.cursor()); });
}

const analysis::MemoryMap& Results::memory() {
  return memory_.Get({state_.index_version()}, [&] { return analysis::MapMemory(state_.index()); });
}

const std::vector<analysis::Fate>& Results::fates() {
  const auto explained = explanation();
  return fates_.Get({state_.index_version(), explained != nullptr},
                    [&] { return analysis::FatesOf(state_.index(), explained.get()); });
}

std::shared_ptr<const record::Explanation> Results::explanation() const {
  return state_.run().ExplanationOf(state_.index().program().id);
}

Item Translate(const Index& from, Item item, const Index& to) {
  return &from == &to || !item ? item : to.Find(item.kind, from.path(item));
}

void Highlight::Update(const State& state, Item item, const std::shared_ptr<const Index>& index) {
  item = Translate(state.index(), item, *index);
  if (item == item_ && index == index_) return;
  item_ = item;
  index_ = index;
  ++version_;
  group_ = kNone;
  ops_.assign(index->graph().ops.size(), false);
  kernels_.assign(index->plan() ? index->plan()->kernels.size() : 0, false);
  if (!item) return;

  group_ = item.kind == Item::Kind::kGroup ? item.id : index->GroupOf(item);
  for (const int op : index->OpsOf(item)) {
    ops_[op] = true;
    // Other kernels may compute some of a kernel's ops again, but they are not that kernel.
    if (item.kind == Item::Kind::kKernel) continue;
    for (const int kernel : index->kernels_of(op)) kernels_[kernel] = true;
  }
}

bool Highlight::Has(Item other) const {
  if (!item_) return false;
  if (other == item_) return true;
  switch (other.kind) {
    case Item::Kind::kNothing:
      return false;
    case Item::Kind::kKernel:
      return kernels_[other.id];
    case Item::Kind::kGroup:
      return item_.kind == Item::Kind::kGroup ? index_->Holds(group_, other.id) : other.id == group_;
    default:
      const int op = index_->OpOf(other);
      return op != kNone && ops_[op];
  }
}

int Highlight::RowAmong(int rows, const std::function<Item(int row)>& item_in) const {
  int first = -1;
  for (int row = 0; item_ && row < rows; ++row) {
    const Item item = item_in(row);
    if (item == item_) return row;
    if (first < 0 && Has(item)) first = row;
  }
  return first;
}

BasePanel::BasePanel(PanelId id, const Context& context)
    : Panel(id), state_(context.state), commands_(context.commands), results_(context.results) {}

Command BasePanel::CommandOf(std::string_view name, std::string_view title, std::vector<Command::Key> keys) const {
  return {.id = absl::StrCat(absl::AsciiStrToLower(NameOf(id())), ".", name),
          .title = std::string(title),
          .panel = id(),
          .keys = std::move(keys),
          .needs_focus = true,
          .repeats = true,
          .enabled = [this] { return state_.has_program(); }};
}

void BasePanel::AddCommand(std::string_view name, std::string_view title, std::vector<Command::Key> keys,
                           std::function<void()> run) {
  Command command = CommandOf(name, title, std::move(keys));
  command.run = std::move(run);
  commands_.Add(std::move(command));
}

void BasePanel::AddChoice(std::string_view name, std::string_view title, ImGuiKey key,
                          const std::vector<std::string_view>& choices, int* chosen) {
  commands_.AddChoice(CommandOf(name, title, {key}), choices, chosen);
}

void BasePanel::AddViewCommands(const ViewActions& actions, bool two_dimensional) {
  AddCommand("zoom_in", "Zoom in", {Command::Key('+'), Command::Key('=')}, [zoom = actions.zoom] { zoom(2); });
  AddCommand("zoom_out", "Zoom out", {Command::Key('-')}, [zoom = actions.zoom] { zoom(0.5); });
  AddCommand("fit", "Fit the picture", {ImGuiKey_F}, actions.fit);
  AddCommand("pan_left", "Pan left", {ImGuiMod_Shift | ImGuiKey_LeftArrow}, [pan = actions.pan] { pan(-1, 0); });
  AddCommand("pan_right", "Pan right", {ImGuiMod_Shift | ImGuiKey_RightArrow}, [pan = actions.pan] { pan(1, 0); });
  if (!two_dimensional) return;
  AddCommand("pan_up", "Pan up", {ImGuiMod_Shift | ImGuiKey_UpArrow}, [pan = actions.pan] { pan(0, -1); });
  AddCommand("pan_down", "Pan down", {ImGuiMod_Shift | ImGuiKey_DownArrow}, [pan = actions.pan] { pan(0, 1); });
}

void BasePanel::Obey(const TableEvent& event, const Index& index, const std::function<Item(int row)>& item_in) {
  if (event.hovered >= 0) state_.Hover(Translate(index, item_in(event.hovered), state_.index()));
  if (event.chosen >= 0 && item_in(event.chosen)) state_.Select(index, item_in(event.chosen));
}

}  // namespace panels
}  // namespace nnc::viewer
