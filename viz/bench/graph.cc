// The Graph panel's targets. Frames are built as for a window, up to the triangles that it would hand to OpenGL.

#include "viz/viewer/graph/graph.h"

#include <algorithm>
#include <chrono>
#include <ctime>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"
#include "viz/bench/bench.h"
#include "viz/bench/large_program.h"
#include "viz/record/recording.h"
#include "viz/viewer/graph/graph_panel.h"
#include "viz/viewer/shell.h"

namespace nnc::bench {
namespace {

using viewer::Box;

double Milliseconds(clockid_t clock) {
  timespec now = {};
  clock_gettime(clock, &now);
  return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

double Percentile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<size_t>(share * values.size())];
}

// A viewer of 1600 × 1000 points, from its start to its first picture of a recording.
class Viewer {
 public:
  explicit Viewer(const std::filesystem::path& file) : shell_(viewer::MakeGraphPanels, {}, {}) {
    ImGuiIO& io = ImGui::GetIO();
    io.BackendFlags |= ImGuiBackendFlags_RendererHasTextures | ImGuiBackendFlags_RendererHasVtxOffset;
    io.DisplaySize = {1600, 1000};
    io.DeltaTime = 1.0f / 60;
    shell_.state().Open(file);
    Frame();
    NNC_CHECK(graph().cards_in_sight() > 0);
  }

  viewer::Shell& shell() { return shell_; }
  viewer::GraphPanel& graph() { return static_cast<viewer::GraphPanel&>(*shell_.panel(viewer::PanelId::kGraph)); }

  // Returns what it took by that clock.
  double Frame(clockid_t clock = CLOCK_MONOTONIC) {
    const double start = Milliseconds(clock);
    shell_.Frame(/*take_news=*/true);
    for (ImTextureData* texture : ImGui::GetPlatformIO().Textures) {
      texture->SetStatus(texture->Status == ImTextureStatus_WantDestroy ? ImTextureStatus_Destroyed
                                                                        : ImTextureStatus_OK);
    }
    return Milliseconds(clock) - start;
  }

 private:
  viewer::Shell shell_;
};

std::filesystem::path WriteProgram(const ViewerBench& bench, int ops, bool nested) {
  std::filesystem::path file = bench.folder / absl::StrCat(ops, nested ? "-nested" : "-flat", ".nncr");
  record::RecordingWriter writer(file);
  writer.Append(record::RunInfo{.name = "large"});
  writer.Append(LargeProgram(bench.quick ? ops / 20 : ops, nested));
  writer.Close();
  return file;
}

// Groups at random, of every level, each of which stays open.
void TimeExpanding(Viewer& viewer, int count, std::vector<double>& times) {
  std::mt19937 random(1);
  for (int i = 0; i < count; ++i) {
    viewer::GraphModel& model = viewer.graph().model();
    std::vector<int> closed;
    for (const layout::Scene::Card& card : viewer.graph().picture().scene.cards) {
      if (!card.open && model.tree()[card.node].is_group()) closed.push_back(card.node);
    }
    if (closed.empty()) return;
    model.SetOpen(closed[random() % closed.size()], true);
    times.push_back(viewer.Frame());
  }
}

// While the pointer wanders and the wheel turns to and fro, so that every frame differs.
Target TimeFrames(Viewer& viewer, const ViewerBench& bench) {
  const int wanted = bench.quick ? 200 : 2000;
  viewer::GraphModel& model = viewer.graph().model();
  model.CollapseAll();
  for (int node = 1; node < wanted; ++node) model.SetOpen(node, true);
  viewer.shell().Run("graph.fit");
  for (int frame = 0; frame < 12; ++frame) viewer.Frame();

  std::vector<double> times;
  int fewest = viewer.graph().cards_in_sight();
  const Box view = viewer.graph().viewport();
  for (int frame = 0; frame < (bench.quick ? 10 : 300); ++frame) {
    const layout::Point pointer = Between(view.min, view.max, 0.2f + 0.00125f * frame);
    if (frame % 4 == 0) ImGui::GetIO().AddMousePosEvent(pointer.x, pointer.y);
    if (frame % 4 >= 2) ImGui::GetIO().AddMouseWheelEvent(0, frame % 4 == 2 ? 0.02f : -0.02f);
    times.push_back(viewer.Frame(CLOCK_THREAD_CPUTIME_ID));
    fewest = std::min(fewest, viewer.graph().cards_in_sight());
  }
  NNC_CHECK(fewest >= wanted);
  return {"CPU time per frame, 2,000 nodes visible, p99", "ms", 8, Percentile(times, 0.99),
          absl::StrCat(fewest, " nodes in sight, under the pointer and the wheel; without OpenGL's share")};
}

}  // namespace

std::vector<Target> MeasureGraph(const ViewerBench& bench) {
  const std::string note = "from the file to the Graph's first frame; the slower of flat and nested";
  std::vector<Target> targets = {{"open 10,000 ops to the picture", "ms", 1000, 0, note},
                                 {"open 100,000 ops to the picture", "ms", 3000, 0, note}};
  std::vector<double> expansions;
  Target frames;
  for (const bool nested : {false, true}) {
    for (const int ops : {10'000, 100'000}) {
      const std::filesystem::path file = WriteProgram(bench, ops, nested);
      const double start = Milliseconds(CLOCK_MONOTONIC);
      Viewer viewer(file);
      std::optional<double>& slowest = targets[ops == 10'000 ? 0 : 1].measured;
      slowest = std::max(*slowest, Milliseconds(CLOCK_MONOTONIC) - start);
      if (ops == 10'000) continue;
      TimeExpanding(viewer, bench.quick ? 3 : 30, expansions);
      if (const Target these = TimeFrames(viewer, bench); these.measured > frames.measured) frames = these;
    }
  }
  targets.push_back({"expand a group, p95", "ms", 300, Percentile(expansions, 0.95),
                     absl::StrCat(expansions.size(), " groups of 100,000 ops, flat and nested, to the next frame")});
  targets.push_back(frames);
  return targets;
}

}  // namespace nnc::bench
