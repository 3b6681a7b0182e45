#include "viz/cli/capture.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <csignal>
#include <iostream>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "nnc/core/spelling.h"
#include "viz/analysis/open.h"
#include "viz/analysis/timing.h"
#include "viz/record/labels.h"
#include "viz/record/socket.h"

namespace nnc::cli {
namespace {

using analysis::Run;
using Clock = std::chrono::steady_clock;

constexpr double kLongestGathering = 10;
// A layer is flagged only once it has been sampled several times.
constexpr size_t kEnoughSamples = 4;
constexpr std::chrono::milliseconds kTick(100);

std::atomic<bool> interrupted = false;

double SecondsSince(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

void Warn(const std::filesystem::path& path, std::string_view warning) {
  std::cerr << record::Printable(absl::StrCat("nnc-view: ", path.string(), ": ", warning)) << '\n';
}

class Recorder {
 public:
  explicit Recorder(const Capture& capture) : capture_(capture), writer_(capture.file, capture.options) {}

  void Add(const record::Record& record) {
    writer_.Append(record);
    ++records_;
    if (const auto* program = std::get_if<record::Program>(&record); program && !std::exchange(has_program_, true)) {
      const record::Paths paths(program->graph);
      for (const std::string& path : capture_.watch.paths) {
        if (std::ranges::find(paths.values, path) != paths.values.end()) continue;
        Warn(capture_.run,
             absl::StrCat("has no value ", Quoted(path), Suggestion(path, {paths.values.begin(), paths.values.end()})));
      }
    }
  }

  void Flush() { writer_.Flush(); }

  std::string Close() {
    writer_.Close();
    if (writer_.is_too_small()) Warn(capture_.file, "has no step: --max-size leaves no room for the graph");
    const record::Recording written(capture_.file, /*checked_bytes=*/0);
    const auto& kept = written.entries<record::Progress>();
    const std::string steps = kept.empty() ? "" : absl::StrCat(" of steps ", kept.front().key, " to ", kept.back().key);
    return absl::StrCat(capture_.file.string(), ": ", records_ - writer_.thinned(), " records", steps, " in ",
                        record::FormatBytes(writer_.bytes()));
  }

 private:
  const Capture& capture_;
  record::RecordingWriter writer_;
  int64_t records_ = 0;
  bool has_program_ = false;
};

}  // namespace

std::filesystem::path ChooseRun(const std::string& path) {
  if (!path.empty()) return path;
  const std::vector<record::LiveRun> runs = record::LiveRuns();
  if (runs.empty()) Fail("no run is live: start one, or name a socket or a file");
  if (runs.size() == 1) return runs[0].socket;
  std::string message = absl::StrCat(runs.size(), " runs are live, so name one:");
  for (const record::LiveRun& run : runs) absl::StrAppend(&message, " ", run.socket.string());
  Fail(message);
}

bool HasAllForReport(const Run& run) {
  const std::shared_ptr<const analysis::Index> index = run.MainIndex();
  if (index == nullptr || (index->plan() != nullptr && run.ExplanationOf(index->program().id) == nullptr)) return false;
  if (run.status().state != record::Status::State::kRunning) return true;
  const bool trains = index->graph().loss != record::kNone;
  return (!trains || run.StepsOf(Run::Track::kHealth).size() >= kEnoughSamples) &&
         analysis::ProfileProgram(run, index->program().id, 1).has_value();
}

std::unique_ptr<Run> Gather(const std::filesystem::path& path, std::optional<double> seconds,
                            const std::function<bool(const Run&)>& is_enough) {
  std::unique_ptr<Run> run = analysis::OpenRun(path);
  const Clock::time_point start = Clock::now();
  const double limit = seconds.value_or(kLongestGathering);
  while (run->connected() && SecondsSince(start) < limit) {
    if (run->Wait(limit - SecondsSince(start)) && !seconds && is_enough(*run)) break;
  }
  if (run->kind() == Run::Kind::kLive && run->IndexAt() == nullptr) {
    CheckIntact(*run);
    Fail(absl::StrCat(path.string(),
                      run->connected() ? ": has run no step yet; try a longer --wait" : ": ended without a step"));
  }
  return run;
}

void CheckIntact(const Run& run) {
  const bool names_file = run.warning().starts_with(run.path().string());
  if (run.damaged()) Fail(names_file ? run.warning() : absl::StrCat(run.path().string(), ": ", run.warning()));
  if (!run.warning().empty()) Warn(run.path(), run.warning());
}

int64_t ParseSize(std::string_view text) {
  const std::string lower = absl::AsciiStrToLower(text);
  std::string_view digits = lower;
  if (!absl::ConsumeSuffix(&digits, "ib")) absl::ConsumeSuffix(&digits, "b");
  const size_t unit = digits.empty() ? 0 : std::string_view("kmgt").find(digits.back()) + 1;
  if (unit > 0) digits.remove_suffix(1);
  double number = 0;
  const bool is_number = absl::SimpleAtod(digits, &number);
  const double bytes = std::ldexp(number, 10 * static_cast<int>(unit));
  if (!is_number || !(bytes >= record::kMinRecordingBytes && bytes < 0x1p62)) {
    Fail(absl::StrCat("--max-size: expected a size of at least 4K, such as 500M or 1G, not ", Quoted(text)));
  }
  return static_cast<int64_t>(bytes);
}

std::string RecordRun(const Capture& capture) {
  if (std::error_code ignored; is_regular_file(capture.run, ignored)) {
    Fail(absl::StrCat(capture.run.string(), ": is a file, and only a live run can be recorded"));
  }
  if (std::error_code ignored; !capture.options.overwrite && exists(capture.file, ignored)) {
    Fail(absl::StrCat(capture.file.string(), ": exists; --force replaces it"));
  }
  record::Validate(capture.watch);
  record::Connection connection(capture.run);
  connection.Send(capture.watch);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    const auto before = std::signal(signal, [](int /*signal*/) { interrupted = true; });
    if (signal == SIGHUP && before == SIG_IGN) std::signal(signal, SIG_IGN);  // As under nohup.
  }

  const Clock::time_point start = Clock::now();
  // No file is made or replaced until there is something to put in it.
  std::optional<Recorder> recorder;
  while (connection.is_open() && !interrupted && SecondsSince(start) < capture.seconds.value_or(INFINITY)) {
    if (const std::optional<record::Record> record = connection.ReceiveRecord()) {
      if (!recorder) recorder.emplace(capture);
      recorder->Add(*record);
    } else if (connection.is_open()) {
      if (recorder) recorder->Flush();
      connection.Wait(kTick);
    }
  }
  if (!recorder) Fail(absl::StrCat(capture.run.string(), ": sent nothing"));
  return recorder->Close();
}

}  // namespace nnc::cli
