// The window's rows of the benchmark, on a trainer that runs on a thread of this process.

#include "viz/viewer/window.h"

#include <atomic>
#include <chrono>
#include <ctime>
#include <optional>
#include <thread>
#include <vector>

#include "models/layers/containers.h"
#include "models/layers/layers.h"
#include "models/optim/adam.h"
#include "nnc/dynamic/compile.h"
#include "nnc/ops/ops.h"
#include "tools/bench/measurement.h"
#include "tools/bench/subprocess.h"
#include "viz/bench/bench.h"
#include "viz/probe/probe.h"
#include "viz/viewer/all_panels.h"

namespace nnc::bench {
namespace {

// Twelve blocks, and a step each 10 ms.
class Trainer {
 public:
  explicit Trainer(const std::filesystem::path& socket)
      : probe_({.name = "bench", .socket = socket, .should_resume = [this] { return stops_.load(); }}),
        thread_([this] { Train(); }) {
    has_stepped_.wait(false);
  }
  ~Trainer() { stops_ = true; }

 private:
  void Train() {
    const auto block = [] { return Sequential(Linear(32), LayerNorm(), Relu); };
    const auto stage = [&] { return Sequential(block(), block(), block(), block()); };
    const Module model = Sequential(stage(), stage(), stage());
    AdamW optimizer(model, {.lr = 1e-3});
    auto step = Compile([&](const Tensor& x) {
      Tensor loss = Mean(Square(model(x) - x));
      optimizer.Minimize(loss);
      return loss;
    });
    for (const Tensor x = Randn({16, 32}); !stops_; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      step(x);
      has_stepped_ = true;
      has_stepped_.notify_one();
    }
  }

  std::atomic<bool> stops_ = false;
  std::atomic<bool> has_stepped_ = false;
  Probe probe_;
  std::jthread thread_;
};

// The share of a core that this process takes, in per cent, while the window is left alone.
double MeasureLoad(viewer::Window& window, double seconds) {
  const Clock::time_point start = Clock::now();
  const std::clock_t used = std::clock();
  while (SecondsSince(start) < seconds) window.Turn(seconds - SecondsSince(start));
  return 100.0 * static_cast<double>(std::clock() - used) / CLOCKS_PER_SEC / SecondsSince(start);
}

}  // namespace

std::vector<Target> MeasureWindow(const ViewerBench& bench) {
  Target attach = {.name = "attach to first picture", .unit = "ms", .limit = 1000};
  Target idle = {.name = "idle, attached to a paused run", .unit = "%", .limit = 1};
  viewer::Shell shell(viewer::MakeAllPanels, {}, {});
  std::optional<viewer::Window> window;
  try {
    window.emplace(shell, viewer::Window::Options{.width = 1280, .height = 720, .scale = 1});
  } catch (const Error& error) {
    attach.note = idle.note = error.cause();
    return {attach, idle};
  }
  const std::filesystem::path socket = bench.folder / "bench.sock";
  const Trainer trainer(socket);

  std::vector<double> seconds(bench.quick ? 1 : 5);
  for (double& one : seconds) {
    const Clock::time_point start = Clock::now();
    OutputOf({"/proc/self/exe", "screenshot", socket, "--size", "1280x720", "-o", bench.folder / "first.png"});
    one = SecondsSince(start);
  }
  attach.measured = 1000 * Median(seconds);
  attach.note = "all of `nnc-view screenshot` on a live run, from its start to its exit; the median of five";

  viewer::State& state = shell.state();
  state.SetRun(analysis::Run::Open(socket, viewer::WakeWindow));
  while (!state.has_program()) window->Turn(0.1);
  state.Select(analysis::Item::Op(0));
  state.run().Send(record::Control::kPause);
  MeasureLoad(*window, bench.quick ? 0.1 : 2);
  idle.measured = MeasureLoad(*window, bench.quick ? 0.1 : 3);
  idle.note = "of a core, with the paused trainer's own";
  return {attach, idle};
}

}  // namespace nnc::bench
