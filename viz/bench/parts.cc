#include "viz/bench/parts.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "viz/record/descriptor.h"

namespace nnc::bench {
namespace {

struct Part {
  const char* name;
  std::vector<Target> (*measure)(const ViewerBench&);
};

// The first measures the process's resident memory, which the others would add to.
constexpr std::array kParts = {
    Part{"analysis", MeasureAnalysis}, Part{"graph", MeasureGraph},   Part{"overhead", MeasureOverhead},
    Part{"bounds", MeasureBounds},     Part{"window", MeasureWindow},
};

}  // namespace

std::vector<std::string> ViewerParts() {
  std::vector<std::string> names;
  for (const Part& part : kParts) names.emplace_back(part.name);
  return names;
}

void MeasureViewer(const std::vector<std::string>& parts, bool quick, const std::function<void(const Target&)>& show) {
  for (const Part& part : kParts) {
    if (!parts.empty() && std::ranges::find(parts, part.name) == parts.end()) continue;
    std::string folder = std::filesystem::temp_directory_path() / "nnc-view-bench-XXXXXX";
    if (mkdtemp(folder.data()) == nullptr) record::FailTo("make a folder", folder);
    const absl::Cleanup remove = [&] {
      std::error_code ignored;
      std::filesystem::remove_all(folder, ignored);
    };
    for (const Target& target : part.measure({folder, quick})) show(target);
  }
}

}  // namespace nnc::bench
