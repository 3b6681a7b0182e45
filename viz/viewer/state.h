// What all panels share: the run, one selection, one step cursor, the watches and what is expanded.
//
// Panels speak of items of index(). The State keeps paths, so all of this carries over when the graph changes. The
// run, the cursor and the index change only between frames; everything else changes at once.

#ifndef VIZ_VIEWER_STATE_H_
#define VIZ_VIEWER_STATE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "viz/analysis/index.h"
#include "viz/analysis/run.h"
#include "viz/analysis/source.h"
#include "viz/record/records.h"
#include "viz/record/socket.h"
#include "viz/viewer/panel.h"

namespace nnc::viewer {

using analysis::Item;

// What the viewer may reach outside itself. By default, only the runs that it is asked to open.
struct Surroundings {
  using LiveRun = record::LiveRun;

  std::filesystem::path source_root = ".";
  std::function<std::unique_ptr<analysis::Run>(const std::filesystem::path&)> open =
      [](const std::filesystem::path& path) { return analysis::Run::Open(path); };
  std::function<std::vector<LiveRun>()> list_live_runs = [] { return std::vector<LiveRun>(); };
  std::function<void(const std::filesystem::path& file, int line)> edit = [](const std::filesystem::path&, int) {};
};

class State {
 public:
  // An item by a name that outlasts its program.
  struct Place {
    friend bool operator==(const Place&, const Place&) = default;

    Item::Kind kind = Item::Kind::kNothing;
    std::string path;
  };
  // A line at the bottom of the window, for a few seconds.
  struct Notice {
    std::string text;
    bool is_failure = false;
  };

  explicit State(Surroundings surroundings = {});

  // The run.

  // Throws Error, and then keeps the run that it has.
  void Open(const std::filesystem::path& path);
  // Null closes it.
  void SetRun(std::unique_ptr<analysis::Run> run);
  bool has_run() const { return run_ != nullptr; }
  analysis::Run& run() const { return *run_; }
  // Changes when another run is opened.
  int run_version() const { return run_version_; }

  // The program at the cursor.
  bool has_program() const { return index_ != nullptr; }
  const analysis::Index& index() const { return *index_; }
  const std::shared_ptr<const analysis::Index>& shared_index() const { return index_; }
  // Changes whenever index() is another one, and with it the meaning of every id.
  int index_version() const { return index_version_; }
  // Changes with the run, the cursor and each record that arrives: a key for whatever is computed from those.
  int64_t version() const { return version_; }

  // The run that Diff compares this one with, or null. Open throws Error.
  void OpenOther(const std::filesystem::path& path);
  void SetOther(std::unique_ptr<analysis::Run> run);
  analysis::Run* other() const { return other_.get(); }
  // Changes when it is replaced, or gets a record.
  int64_t other_version() const { return other_version_; }

  // Looked for at most once a second.
  const std::vector<Surroundings::LiveRun>& live_runs();
  // The latest first.
  std::vector<std::string> recent_files;

  // The step cursor.

  // To be given to the run's ...At functions: analysis::kLatest while it follows the run.
  int64_t cursor() const { return cursor_; }
  bool following() const { return cursor_ == analysis::kLatest; }
  // The step that it stands at.
  int64_t step() const;
  void SetCursor(int64_t step) { next_cursor_ = step; }

  // The selection.

  // Nothing also while the program lacks what place() names.
  Item selection() const { return selection_; }
  const Place& place() const { return place_; }
  // The ops that it lights up: Index::OpsOf.
  const std::vector<int>& selected_ops() const { return selected_ops_; }
  // Changes whenever the user selects something, even the same thing again: the time to bring it into view.
  int selection_version() const { return selection_version_; }
  // Also expands the groups around it.
  void Select(Item item);
  // For an item of another program.
  void Select(const analysis::Index& index, Item item);
  void Select(Place place);
  // One step back (-1) or forward (1) in the history of selections.
  bool CanGo(int direction) const;
  void Go(int direction);

  // What any panel said in the last frame that the pointer is over.
  Item hovered() const { return hovered_; }
  void Hover(Item item) { next_hovered_ = item; }

  // Groups. The root is always expanded.

  bool IsExpanded(int group) const;
  void SetExpanded(int group, bool expanded);
  void CollapseAll();
  int expansion_version() const { return expansion_version_; }

  // Watches. A live run samples these, and the selection's value.

  // The paths of values, in the order in which they were added.
  const std::vector<std::string>& watches() const { return watches_; }
  bool IsWatched(int value) const;
  void ToggleWatch(const std::string& path);
  // Also asks for a value's statistics, or for some of its elements, for as long as this is called in every frame.
  void Want(int value);
  void Want(int value, const record::Window& window);
  // As in record::Watch.
  bool every_step = false;

  // The window.

  PanelId focus() const { return focus_; }
  // Brings a panel into sight, and gives it the keyboard unless `focus` is false.
  void Show(PanelId panel, bool focus = true);
  void Notify(std::string text, bool is_failure = false);
  // To the clipboard, with a notice.
  void Copy(const std::string& text);
  const analysis::SourceRoot& source_root() const { return source_root_; }
  // Opens the op's line in the user's editor, or says in a notice why not.
  void Edit(int op);

  // For the window alone.

  // Before a frame: makes the changes that had to wait, and takes in the runs' news if it is time to.
  void Refresh(bool take_news = true);
  // After a frame: tells a live run what is wanted now, if that has changed. Returns whether a change waits.
  bool FinishFrame();
  const record::Watch& sent_watch() const { return sent_watch_; }
  std::optional<PanelId> TakeShown();
  std::optional<Notice> TakeNotice();

 private:
  void Resolve();
  void Arrive();
  void Reveal();
  void KeepRepeatsOpen(const analysis::Index& next);

  Surroundings surroundings_;
  analysis::SourceRoot source_root_;
  std::vector<Surroundings::LiveRun> live_runs_;
  std::optional<double> live_runs_time_;

  std::unique_ptr<analysis::Run> run_;
  std::unique_ptr<analysis::Run> other_;
  std::optional<std::unique_ptr<analysis::Run>> next_run_;
  std::optional<std::unique_ptr<analysis::Run>> next_other_;
  std::shared_ptr<const analysis::Index> index_;
  int64_t cursor_ = analysis::kLatest;
  int64_t next_cursor_ = analysis::kLatest;

  Place place_;
  Item selection_;
  bool revealed_ = true;
  std::vector<int> selected_ops_;
  std::vector<Place> history_;
  int history_position_ = -1;
  Item hovered_;
  Item next_hovered_;
  std::set<std::string> expanded_;

  std::vector<std::string> watches_;
  record::Watch wanted_;
  record::Watch sent_watch_;

  PanelId focus_ = PanelId::kGraph;
  std::optional<PanelId> shown_;
  std::optional<Notice> notice_;

  int run_version_ = 0;
  int index_version_ = 0;
  int selection_version_ = 0;
  int expansion_version_ = 0;
  int64_t version_ = 0;
  int64_t other_version_ = 0;
};

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_STATE_H_
