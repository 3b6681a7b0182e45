// How much a probe holds for a viewer that has frozen, and how large a recording grows.

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "models/layers/containers.h"
#include "models/layers/layers.h"
#include "models/optim/adam.h"
#include "nnc/dynamic/compile.h"
#include "nnc/ops/ops.h"
#include "viz/bench/bench.h"
#include "viz/probe/probe.h"
#include "viz/probe/schedule.h"
#include "viz/probe/server.h"
#include "viz/record/recording.h"
#include "viz/record/socket.h"

namespace nnc::bench {
namespace {

double HeapMegabytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<double>(heap.uordblks + heap.hblkhd) / 1e6;
}

Target MeasureQueue(const ViewerBench& bench) {
  constexpr int64_t kSide = 1024;
  const Probe probe({.socket = bench.folder / "queue.sock"});
  const Tensor weight = Randn({kSide, kSide}).SetName("weight").RequireGrad();
  AdamW optimizer({weight});
  auto step = Compile([&] { optimizer.Minimize(Sum(weight[0])); });
  for (int i = 0; i < 3; ++i) step();

  const double before = HeapMegabytes();
  record::Connection frozen(probe.socket());
  const record::Window whole = {.row_axis = 0, .column_axis = 1, .rows = kSide, .columns = kSide};
  frozen.Send(record::Watch{.views = {{"weight", whole}}, .every_step = true});
  NNC_CHECK(probe.WaitForViewer(std::chrono::minutes(1)));
  double most = before;
  const int steps = bench.quick ? 3 : 300;
  for (int i = 0; i < steps; ++i) {
    step();
    most = std::max(most, HeapMegabytes());
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return {"the trainer's queue", "MB", 64, most - before,
          absl::StrCat("the heap's growth over ", steps, " steps, each with 4 MB for a viewer that reads nothing")};
}

// GPT-2's ops and parameters, 64 times narrower. The records of a value do not depend on its size.
constexpr int64_t kWidth = 12;
constexpr int64_t kHeads = 12;
constexpr int64_t kTokens = 4;

struct Block {
  Module norm1 = LayerNorm(), qkv = Linear(3 * kWidth), out = Linear(kWidth), drop = Dropout(0.1);
  Module mlp = Sequential(LayerNorm(), Linear(4 * kWidth), Gelu, Linear(kWidth), Dropout(0.1));
  NNC_MEMBERS(norm1, qkv, out, drop, mlp)

  Tensor operator()(const Tensor& x) const {
    const Tensor heads = qkv(norm1(x)).Reshape({-1, kTokens, 3, kHeads, kWidth / kHeads}).Permute({2, 0, 3, 1, 4});
    const Tensor is_future = Triu(Ones({kTokens, kTokens}, {kBool}), 1);
    const Tensor weights = drop(Softmax(MaskedFill(Matmul(heads[0], heads[1].Transpose()) / 8, is_future, -1e9), -1));
    const Tensor h = x + drop(out(Matmul(weights, heads[2]).Transpose(1, 2).Reshape(x.shape())));
    return h + mlp(h);
  }
};

struct Transformer {
  Module tokens = Embedding(kWidth, kWidth), positions = Embedding(kTokens, kWidth), norm = LayerNorm();
  std::vector<Module> blocks;
  NNC_MEMBERS(tokens, positions, blocks, norm)

  Tensor operator()(const Tensor& ids) const {
    Tensor h = tokens(ids) + positions(Arange(kTokens));
    for (const Module& block : blocks) h = block(h);
    return Matmul(norm(h), tokens.tensor("weight").Transpose());
  }
};

void RecordFewSteps(const std::filesystem::path& file, int blocks) {
  Transformer transformer;
  for (int i = 0; i < blocks; ++i) transformer.blocks.emplace_back(Block());
  const Module model = transformer;
  AdamW optimizer(model);
  const Tensor ids = RandInt(0, kWidth, {2, kTokens});
  auto step = Compile([&] { optimizer.Minimize(CrossEntropy(model(ids).Reshape({-1, kWidth}), ids.Reshape({-1}))); });
  const Probe probe({.attachable = false, .record = file, .sample_every = 1});
  for (int i = 0; i < 3; ++i) step();
}

// The probe's own schedule chooses among a real step's records. It is told of steps of a second and of samples that
// cost no time, which is when it takes the most.
Target MeasureRecording(const ViewerBench& bench) {
  RecordFewSteps(bench.folder / "few.nncr", bench.quick ? 1 : 12);
  const record::Recording few(bench.folder / "few.nncr");
  auto progress = few.Read<record::Progress>(few.entries<record::Progress>().back());
  auto timeline = few.Read<record::Timeline>(few.entries<record::Timeline>().back());
  auto health = few.Read<record::Health>(few.entries<record::Health>().back());
  auto all = few.Read<record::Samples>(few.entries<record::Samples>().back());
  record::Samples stored = all;
  std::erase_if(stored.samples, [](const record::Sample& sample) { return sample.origin != record::Origin::kStored; });

  record::RecordingWriter writer(bench.folder / "many.nncr");
  few.ForEach([&](const record::Record& record) { writer.Append(record); });
  probe::Schedule schedule(/*sample_every=*/0);
  const probe::Orders orders = {.watches = {{probe::kRecording, {}}}, .arrivals = 1};
  for (int64_t step = 0; step < (bench.quick ? 100 : 10'000); ++step) {
    const auto now = static_cast<double>(step);
    const probe::Choice choice = schedule.Choose(step, /*key=*/0, now, orders);
    int64_t bytes = 0;
    const auto append = [&](auto& record) {
      record.step = step;
      writer.Append(record);
      return probe::BytesOf(record);
    };
    if (choice.progress) append(progress);
    if (choice.timeline) bytes += append(timeline);
    if (choice.health) bytes += append(health) + append(choice.all_values ? all : stored);
    schedule.Account(choice, now + 1, /*spent=*/0, bytes);
  }
  writer.Close();
  return {"a recording of 10,000 steps of GPT-2", "MB", 50, static_cast<double>(writer.bytes()) / 1e6,
          absl::StrCat("simulated from a narrow model's ", all.samples.size(), " values, at the densest schedule")};
}

}  // namespace

std::vector<Target> MeasureBounds(const ViewerBench& bench) { return {MeasureQueue(bench), MeasureRecording(bench)}; }

}  // namespace nnc::bench
