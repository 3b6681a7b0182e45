// What `nnc train` prints: notes, a progress bar on a terminal, and a line for each epoch.

#ifndef TOOLS_CLI_RUN_DISPLAY_H_
#define TOOLS_CLI_RUN_DISPLAY_H_

#include <memory>
#include <string>

#include "models/train/train.h"

namespace nnc::cli {

std::string ToJson(const EpochReport& report);
// "loss 0.2710  test accuracy 90.12%".
std::string Scores(const EpochReport& report);

class RunDisplay {
 public:
  // With `json`, standard output holds the epochs' lines and nothing else.
  explicit RunDisplay(bool json);
  RunDisplay(const RunDisplay&) = delete;
  RunDisplay& operator=(const RunDisplay&) = delete;
  ~RunDisplay();

  void Note(const std::string& line);
  void Show(const Progress& progress, int epochs);
  void Show(const EpochReport& report, int epochs);

 private:
  class Bar;

  bool json_;
  bool has_bar_;
  std::unique_ptr<Bar> bar_;
};

}  // namespace nnc::cli

#endif  // TOOLS_CLI_RUN_DISPLAY_H_
