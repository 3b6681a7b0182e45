// What the panels have in common: results that are computed once for all of them, their commands, and what a selection
// lights up.

#ifndef VIZ_VIEWER_PANELS_BASE_H_
#define VIZ_VIEWER_PANELS_BASE_H_

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "viz/analysis/fate.h"
#include "viz/analysis/learning.h"
#include "viz/analysis/memory.h"
#include "viz/analysis/problems.h"
#include "viz/analysis/timing.h"
#include "viz/viewer/commands.h"
#include "viz/viewer/panel.h"
#include "viz/viewer/state.h"

namespace nnc::viewer::panels {

using analysis::Index;
using record::kNone;

// A result that is made again only when the numbers that it depends on change.
template <typename T>
class Cached {
 public:
  using Key = std::array<int64_t, 12>;

  template <typename Make>
  const T& Get(const Key& key, const Make& make) {
    if (key != key_) {
      value_ = make();
      key_ = key;
      ++version_;
    }
    return value_;
  }
  // A key for what is made from it in turn.
  int64_t version() const { return version_; }

 private:
  std::optional<Key> key_;
  T value_ = {};
  int64_t version_ = 0;
};

// As of the step cursor. Each is computed when it is first asked for.
class Results {
 public:
  explicit Results(State& state) : state_(state) {}

  const analysis::Learning& learning();
  const std::vector<analysis::Finding>& findings();
  const std::optional<analysis::TimeProfile>& time();
  const analysis::MemoryMap& memory();
  const std::vector<analysis::Fate>& fates();
  // May be null.
  std::shared_ptr<const record::Explanation> explanation() const;

  int64_t learning_version() const { return learning_.version(); }
  int64_t time_version() const { return time_.version(); }
  int64_t fates_version() const { return fates_.version(); }

 private:
  State& state_;
  Cached<analysis::Learning> learning_;
  Cached<std::vector<analysis::Finding>> findings_;
  Cached<std::optional<analysis::TimeProfile>> time_;
  Cached<analysis::MemoryMap> memory_;
  Cached<std::vector<analysis::Fate>> fates_;
};

// The item that has the same path in another program, if there is one.
Item Translate(const Index& from, Item item, const Index& to);

// All that stands for one item in a program: its ops, their results and their kernels, and its group.
class Highlight {
 public:
  // `item` is of the State's program, and everything else here is of `index`.
  void Update(const State& state, Item item, const std::shared_ptr<const Index>& index);

  Item item() const { return item_; }
  bool Has(Item other) const;
  // The row that has the item itself, or else the first that it lights up, or else -1.
  int RowAmong(int rows, const std::function<Item(int row)>& item_in) const;
  int64_t version() const { return version_; }

 private:
  std::shared_ptr<const Index> index_;
  Item item_;
  int group_ = kNone;
  std::vector<bool> ops_;
  std::vector<bool> kernels_;
  int64_t version_ = 0;
};

struct Context {
  State& state;
  Commands& commands;
  std::shared_ptr<Results> results;
};

class BasePanel : public Panel {
 protected:
  struct ViewActions {
    std::function<void(double factor)> zoom;
    std::function<void(int right, int down)> pan;
    std::function<void()> fit;
  };

  BasePanel(PanelId id, const Context& context);

  // Commands whose keys work while the panel has the focus. "fit" in the Time panel gets the id "time.fit".
  void AddCommand(std::string_view name, std::string_view title, std::vector<Command::Key> keys,
                  std::function<void()> run);
  void AddChoice(std::string_view name, std::string_view title, ImGuiKey key,
                 const std::vector<std::string_view>& choices, int* chosen);
  // The keys for what the pointer does to a picture. Unless it is `two_dimensional`, it pans only sideways.
  void AddViewCommands(const ViewActions& actions, bool two_dimensional);

  // Selects the row that was chosen, and hovers the one under the pointer.
  void Obey(const TableEvent& event, const Index& index, const std::function<Item(int row)>& item_in);

  State& state_;
  Commands& commands_;
  std::shared_ptr<Results> results_;

 private:
  Command CommandOf(std::string_view name, std::string_view title, std::vector<Command::Key> keys) const;
};

std::unique_ptr<Panel> MakeInspector(const Context& context);
std::unique_ptr<Panel> MakeProblems(const Context& context);
std::unique_ptr<Panel> MakePasses(const Context& context);
std::unique_ptr<Panel> MakeTime(const Context& context);
std::unique_ptr<Panel> MakeMemory(const Context& context);
std::unique_ptr<Panel> MakeLearning(const Context& context);
std::unique_ptr<Panel> MakeDiff(const Context& context);

}  // namespace nnc::viewer::panels

#endif  // VIZ_VIEWER_PANELS_BASE_H_
