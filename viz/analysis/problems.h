// All that is wrong with a run, the worst first.
//
//   for (const Finding& finding : FindProblems(run)) std::cout << finding.title << '\n' << finding.detail;

#ifndef VIZ_ANALYSIS_PROBLEMS_H_
#define VIZ_ANALYSIS_PROBLEMS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "viz/analysis/index.h"
#include "viz/analysis/learning.h"
#include "viz/analysis/run.h"
#include "viz/record/records.h"

namespace nnc::analysis {

struct Finding {
  enum class Kind : uint8_t {
    kFailure,    // The guard stopped a step.
    kNotFinite,  // Without the guard: a loss that is not finite, or a sampled value with a NaN.
    kLayer,      // A Flag. Only this is a warning.
  };

  bool is_warning() const { return kind == Kind::kLayer; }

  Kind kind = Kind::kFailure;
  int64_t step = 0;
  std::shared_ptr<const Index> index;  // Null if the program is missing.
  Item item;                           // What to select. It may be nothing.
  std::string path;
  std::string title;                       // "log gave -inf at [3, 17]", "block3/fc is detached".
  std::string detail;                      // A sentence or two.
  std::string source;                      // "model.cc:41". For a backward op, the forward line.
  std::optional<record::Problem> failure;  // Of a kFailure: the operands, the path to the loss, the file.
};

// The guard's failures are listed whatever the step.
std::vector<Finding> FindProblems(const Run& run, int64_t step = kLatest);
// For one who has assessed the layers already.
std::vector<Finding> FindProblems(const Run& run, int64_t step, const Learning& learning);

// `index` may be null.
Finding FindingOf(const record::Problem& failure, std::shared_ptr<const Index> index);

// The values of run.IndexAt(step) that hold a NaN or an infinity in the latest samples or in a failure. Ascending.
std::vector<int> NotFiniteValues(const Run& run, int64_t step = kLatest);

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_PROBLEMS_H_
