// One line lets nnc-view attach to a program at any time, and stops a step that gives a NaN.
//
//   nnc::Probe probe;                             // Or run the program with NNC_PROBE=1.
//   nnc::Probe probe({.record = "run.nncr"});   // Also keeps a recording.
//
// Watching changes no result. No viewer can stall a step except by pausing, and after its construction no error of the
// probe's own stops the program. A process has at most one at a time, made before the steps that it is to see.

#ifndef VIZ_PROBE_PROBE_H_
#define VIZ_PROBE_PROBE_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "nnc/core/error.h"
#include "viz/guard/guard.h"

namespace nnc {

struct ProbeOptions {
  // In the list of live runs. By default, the program's.
  std::string name;

  // Whether viewers can attach, and where. By default the socket is in the folder of live runs, where nnc-view looks.
  bool attachable = true;
  std::filesystem::path socket;

  // A file to record to, and the most bytes that it may take.
  std::filesystem::path record;
  int64_t max_record_bytes = int64_t{1} << 30;
  // Values whose histograms it records, by the paths that the viewer shows, such as "blocks.3/relu".
  std::vector<std::string> watch;

  // The NanGuard that it holds, if any.
  std::optional<GuardOptions> guard = GuardOptions();

  // Samples every value in each step whose number is a multiple of this, whatever that costs. At 0 it chooses the steps
  // so as to take under 3% of the time.
  int64_t sample_every = 0;

  // Asked many times a second during a pause, on the training thread. True ends the pause, as after a signal.
  std::function<bool()> should_resume;
  // Other ranks wait for a paused step, so one that has collectives runs after this long, and the next is paused. Keep
  // it below the communicator's timeout.
  std::chrono::duration<double> longest_collective_pause = std::chrono::minutes(2);
};

class Probe {
 public:
  // Fails if the options name a socket or a file that cannot be made.
  explicit Probe(ProbeOptions options = {}, Location where = Location::current());
  // Completes the recording and tells the viewers.
  ~Probe();
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  // What to give nnc-view. Empty if it is not attachable.
  const std::filesystem::path& socket() const;
  // So that a viewer sees a run from its first step. Returns whether one is attached.
  bool WaitForViewer(std::chrono::milliseconds timeout) const;
  // So that the run ends as stopped, as by a signal, and not as finished.
  void MarkStopped() const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

namespace internal {
// Makes the probe that NNC_PROBE asks for. It lasts until the program ends or makes one of its own.
void StartProbeFromEnvironment();
}  // namespace internal

}  // namespace nnc

#endif  // VIZ_PROBE_PROBE_H_
