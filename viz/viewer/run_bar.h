// The bar at the top, and the commands that steer the run and the step cursor.

#ifndef VIZ_VIEWER_RUN_BAR_H_
#define VIZ_VIEWER_RUN_BAR_H_

#include <optional>
#include <utility>

#include "viz/viewer/commands.h"
#include "viz/viewer/state.h"

namespace nnc::viewer {

class RunBar {
 public:
  static constexpr float kHeight = 40;

  RunBar(State& state, Commands& commands);
  RunBar(const RunBar&) = delete;
  RunBar& operator=(const RunBar&) = delete;

  // Across the top of the current window.
  void Draw();

 private:
  void AddCommands();
  bool IsLive() const;
  bool IsPaused() const;
  void Steer(record::Control control);
  void MoveCursor(int64_t step);

  void DrawState();
  void DrawReadings();
  void DrawScrubber(float width);
  void UpdateLoss();

  State& state_;
  Commands& commands_;
  // What the user asked this run for, until the run says that it is so.
  std::optional<bool> wants_pause_;
  int run_version_ = 0;
  analysis::Series loss_;
  std::optional<int64_t> loss_revision_;
};

}  // namespace nnc::viewer

#endif  // VIZ_VIEWER_RUN_BAR_H_
