// How a run of `nnc train` is guarded, recorded and shown in the viewer.

#ifndef TOOLS_CLI_RUN_WATCHING_H_
#define TOOLS_CLI_RUN_WATCHING_H_

#include <cstdint>
#include <filesystem>
#include <string>

#include "viz/probe/probe.h"

namespace nnc::cli {

struct WatchFlags {
  bool no_attach = false;
  bool no_guard = false;
  bool guard_every_op = false;
  std::string record;
  int64_t record_bytes = ProbeOptions().max_record_bytes;
  bool view = false;
};

ProbeOptions ProbeOptionsFor(const WatchFlags& flags, const std::filesystem::path& run_folder);

// $NNC_VIEW, or the nnc-view that was built or installed with this program, or one on the PATH. Fails if there is none.
std::filesystem::path FindViewer();

// Starts the viewer on the probe's socket, and gives it a moment to attach. Returns false if it ended without doing so.
bool OpenViewer(const std::filesystem::path& viewer, const Probe& probe);

}  // namespace nnc::cli

#endif  // TOOLS_CLI_RUN_WATCHING_H_
