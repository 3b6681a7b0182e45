// Opens whatever a user may name. It stands apart from Run because a merged model takes the compiler to open.

#ifndef VIZ_ANALYSIS_OPEN_H_
#define VIZ_ANALYSIS_OPEN_H_

#include <filesystem>
#include <functional>
#include <memory>

#include "viz/analysis/run.h"

namespace nnc::analysis {

// As Run::Open. A merged model becomes a run with one program, its compiled inference, and no steps.
std::unique_ptr<Run> OpenRun(const std::filesystem::path& path, std::function<void()> on_news = nullptr);

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_OPEN_H_
