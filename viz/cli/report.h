// What `nnc-view report`, `diff`, `replay` and `bench` print, for people and for programs.

#ifndef VIZ_CLI_REPORT_H_
#define VIZ_CLI_REPORT_H_

#include <string>

#include "models/io/json.h"
#include "viz/analysis/diff.h"
#include "viz/analysis/problems.h"
#include "viz/analysis/run.h"
#include "viz/analysis/source.h"
#include "viz/bench/bench.h"

namespace nnc::cli {

struct Report {
  std::string text;
  Json json;
  bool found = false;  // A problem, a difference or a missed target.
};

// Says nothing of where the records came from. Each ranking has its first `top` rows.
Report ReportOnRun(const analysis::Run& run, const analysis::SourceRoot& sources, int top = 10);
// `started` is that of its run.
Report ReportOnFinding(const analysis::Finding& finding, const analysis::SourceRoot& sources, int64_t started);
// The text has every change.
Report ReportOnDiff(const analysis::Diff& diff, int top = 10);
// One line. A quick measurement neither meets nor misses.
Report ReportOnTarget(const bench::Target& target, bool quick);

}  // namespace nnc::cli

#endif  // VIZ_CLI_REPORT_H_
