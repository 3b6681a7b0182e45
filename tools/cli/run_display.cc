#include "tools/cli/run_display.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "absl/strings/str_format.h"
#include "indicators/cursor_control.hpp"
#include "indicators/progress_bar.hpp"
#include "nnc/distributed/communicator.h"
#include "tools/cli/printing.h"

namespace nnc::cli {

std::string ToJson(const EpochReport& report) {
  std::string line = absl::StrFormat(R"({"epoch": %d, "loss": %.6g)", report.epoch, report.loss);
  for (const auto& [key, value] : {std::pair("test_loss", report.test_loss),
                                   {"test_accuracy", report.test_accuracy},
                                   {"test_rmse", report.test_rmse}}) {
    if (value) absl::StrAppendFormat(&line, R"(, "%s": %.6g)", key, *value);
  }
  return line + absl::StrFormat(R"(, "seconds": %.3f})", report.seconds);
}

std::string Scores(const EpochReport& report) {
  std::string text = absl::StrFormat("loss %.4f", report.loss);
  if (report.test_accuracy) absl::StrAppendFormat(&text, "  test accuracy %.2f%%", 100 * *report.test_accuracy);
  if (report.test_rmse) absl::StrAppendFormat(&text, "  test RMSE %.5g", *report.test_rmse);
  return text;
}

// The bar for the epoch under way. It erases itself, so that the epoch's result or an error takes its line.
class RunDisplay::Bar {
 public:
  Bar(const Progress& progress, int epochs)
      : bar_(indicators::option::PrefixText(absl::StrFormat("epoch %d/%d ", progress.epoch, epochs)),
             indicators::option::MaxProgress(progress.batches), indicators::option::ShowPercentage(true),
             indicators::option::ShowElapsedTime(true), indicators::option::ShowRemainingTime(true)) {}
  Bar(const Bar&) = delete;
  Bar& operator=(const Bar&) = delete;
  ~Bar() {
    indicators::erase_line();
    std::cout.flush();
  }

  void Show(const Progress& progress) {
    constexpr int kTextWidth = 52;
    constexpr int kWidestBar = 40;
    const auto width = static_cast<int>(indicators::terminal_width());  // 0 if the terminal does not say.
    const int room = (width > 0 ? width : 80) - kTextWidth;
    // A line that wraps could not be redrawn, and a full bar would end its line.
    if (room < 1 || progress.batches_done == progress.batches) return;
    bar_.set_option(indicators::option::BarWidth(std::min(room, kWidestBar)));
    bar_.set_option(indicators::option::PostfixText(absl::StrFormat("loss %.4f", progress.loss)));
    bar_.set_progress(progress.batches_done);
  }

 private:
  indicators::ProgressBar bar_;
};

RunDisplay::RunDisplay(bool json)
    // mpirun gives its ranks a terminal even when its own output goes to a file.
    : json_(json), has_bar_(!json && isatty(STDOUT_FILENO) != 0 && LaunchedProcesses() == 1) {}
RunDisplay::~RunDisplay() = default;

void RunDisplay::Note(const std::string& line) {
  bar_.reset();
  (json_ ? std::cerr : std::cout) << Escaped(line) + '\n' << std::flush;
}

void RunDisplay::Show(const Progress& progress, int epochs) {
  if (!has_bar_) return;
  if (!bar_) bar_ = std::make_unique<Bar>(progress, epochs);
  bar_->Show(progress);
}

void RunDisplay::Show(const EpochReport& report, int epochs) {
  if (json_) {
    std::cout << ToJson(report) + '\n' << std::flush;
  } else {
    Note(absl::StrFormat("epoch %d/%d  %s  %.1f s", report.epoch, epochs, Scores(report), report.seconds));
  }
}

}  // namespace nnc::cli
