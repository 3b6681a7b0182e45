// How the headless commands get at a run.

#ifndef VIZ_CLI_CAPTURE_H_
#define VIZ_CLI_CAPTURE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "viz/analysis/run.h"
#include "viz/record/recording.h"

namespace nnc::cli {

// The path itself or, if that is empty, the socket of the only live run.
std::filesystem::path ChooseRun(const std::string& path);

// Whether a live run has sent all that a report shows.
bool HasAllForReport(const analysis::Run& run);

// Opens any run. A live one is followed for `seconds`, or without those until `is_enough`, but ten seconds at most.
std::unique_ptr<analysis::Run> Gather(const std::filesystem::path& path, std::optional<double> seconds,
                                      const std::function<bool(const analysis::Run&)>& is_enough);

// Call it last. Fails if a record was corrupt, and otherwise prints any warning.
void CheckIntact(const analysis::Run& run);

// "1G", "500M", "64KiB" or "4096", in powers of 1024.
int64_t ParseSize(std::string_view text);

struct Capture {
  std::filesystem::path run;
  std::filesystem::path file;
  record::RecordingOptions options;
  record::Watch watch;
  std::optional<double> seconds;
};

// Records until the run ends, the time is up, or the program gets SIGINT, SIGTERM or SIGHUP. Returns a summary.
std::string RecordRun(const Capture& capture);

}  // namespace nnc::cli

#endif  // VIZ_CLI_CAPTURE_H_
