#include "nnc/cpu/tasks.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "nnc/cpu/contraction/methods.h"
#include "nnc/cpu/jit/jit.h"
#include "nnc/runtime/channel.h"

namespace nnc::cpu {
namespace {

using command::LibraryCall;
using runtime::Bindings;
using runtime::Buffer;
using runtime::Step;
using runtime::TileLoop;

// In vector instructions: with less than this for each thread, waiting for the others costs more than they save.
constexpr int64_t kMinWorkPerThread = 6000;
constexpr int64_t kLanes = 16;
constexpr int64_t kPageBytes = 4096;

int64_t WorkOf(const kernel::Kernel& kernel) {
  int64_t cost = 0;
  for (const kernel::Instruction& code : kernel.code) cost += Cost(code) + (IsAccess(code.op) ? 4 : 0);
  return PointCount(kernel) / kLanes * cost;
}

std::byte* At(void* base, int64_t bytes) { return static_cast<std::byte*>(base) + bytes; }

// Where a step finds one of its arrays.
struct Address {
  void* In(const Bindings& bindings, const Worker& worker, int64_t tile) const {
    if (buffer->place == Buffer::Place::kTile)
      return At(bindings.workspace, worker.scratch + buffer->position + offset);
    return At(AddressOf(*buffer, bindings), offset + tile * tile_stride);
  }

  const Buffer* buffer = nullptr;
  int64_t offset = 0;  // Both in bytes.
  int64_t tile_stride = 0;
};

struct BoundKernel {
  void operator()(const Bindings& bindings, Worker& worker, Share share, int64_t tile = 0) const {
    for (size_t i = 0; i < buffers.size(); ++i) worker.addresses[i] = buffers[i].In(bindings, worker, tile);
    const Range tasks = share.count == 1 ? Range{0, code.tasks()} : share.Of(code.tasks());
    code.Run(worker.addresses.data(), tasks.begin, tasks.end, &worker.fault);
    if (worker.fault.instruction != kernel::kNone && worker.failed_kernel == nullptr) worker.failed_kernel = kernel;
  }

  const kernel::Kernel* kernel;
  CompiledKernel code;
  std::vector<Address> buffers;
};

// One phase of a contraction.
struct BoundCall {
  void operator()(const Bindings& bindings, Worker& worker, Share share, int64_t tile = 0) const {
    const Operands operands{.a = a.In(bindings, worker, tile),
                            .b = b.In(bindings, worker, tile),
                            .bias = bias.buffer != nullptr ? bias.In(bindings, worker, tile) : nullptr,
                            .out = out.In(bindings, worker, tile),
                            .shared = At(bindings.workspace, shared),
                            .scratch = At(bindings.workspace, worker.scratch + scratch),
                            .thread = worker.thread,
                            .upcoming = worker.upcoming};
    (*contraction.*phase)(operands, share);
  }

  BoundCall In(void (Contraction::*other)(const Operands&, Share) const) const {
    BoundCall call = *this;
    call.phase = other;
    return call;
  }

  std::shared_ptr<const Contraction> contraction;
  Address a, b, bias, out;
  int64_t shared = 0;    // From the start of the workspace.
  int64_t scratch = 0;   // From the start of the thread's.
  bool keeps_b = false;  // What Begin makes outlasts the run.
  void (Contraction::*phase)(const Operands&, Share) const = &Contraction::Multiply;
};

// While a tile's contractions keep the multipliers busy, the slices that come next are fetched.
struct BoundLoop {
  static constexpr int kMaxStreams = 12;
  // Asking for what is in cache already only costs time.
  static constexpr int64_t kCachedBytes = 512 << 10;

  // An early stream is first touched before any contraction can hide the wait, so it is fetched one tile ahead.
  void AddStream(const Address& address, bool is_early) {
    const Buffer& buffer = *address.buffer;
    const bool is_sliced = address.tile_stride * tiles == buffer.bytes() && buffer.place != Buffer::Place::kTile;
    const auto has = [&](const auto& streams) { return std::ranges::count(streams, &buffer, &Address::buffer) > 0; };
    if (!is_sliced || buffer.bytes() <= kCachedBytes || buffer.replaces >= 0 || has(early) || has(late)) return;
    if (early.size() + late.size() < kMaxStreams) (is_early ? early : late).push_back(address);
  }

  void operator()(const Bindings& bindings, Worker& worker, Share share) const {
    const Range range = share.Of(tiles);
    for (int64_t tile = range.begin; tile < range.end; ++tile) {
      InlineVector<Prefetcher::Region, kMaxStreams> regions;
      for (const Address& stream : late) regions.push_back({stream.In(bindings, worker, tile), stream.tile_stride});
      for (const Address& stream : early) {
        if (tile + 1 < range.end) regions.push_back({stream.In(bindings, worker, tile + 1), stream.tile_stride});
      }
      Prefetcher upcoming(regions, std::max<int64_t>(multiply_adds, 1));
      worker.upcoming = &upcoming;
      for (const auto& step : body) step(bindings, worker, {}, tile);
      worker.upcoming = nullptr;
    }
  }

  int64_t tiles = 1;
  std::vector<absl::AnyInvocable<void(const Bindings&, Worker&, Share, int64_t) const>> body;
  std::vector<Address> early;
  std::vector<Address> late;
  int64_t multiply_adds = 0;  // In a tile.
};

void CollectKernels(const std::vector<Step>& steps, std::vector<const kernel::Kernel*>& kernels) {
  for (const Step& step : steps) {
    if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) kernels.push_back(kernel);
    if (const auto* loop = std::get_if<TileLoop>(&step.work)) CollectKernels(loop->body, kernels);
  }
}

class ProgramBuilder {
 public:
  ProgramBuilder(const runtime::Plan& plan, const runtime::PlanOptions& options)
      : plan_(plan), threads_(options.threads), arena_end_(RoundUp(plan.arena_bytes, runtime::kBufferAlignment)) {
    std::vector<const kernel::Kernel*> kernels;
    CollectKernels(plan.steps, kernels);
    compiled_ = CompileKernels(kernels, {.specialize = options.specialize, .threads = threads_});
  }

  Program Build() && {
    shared_floor_ = shared_end_ = arena_end_;
    for (step_ = 0; step_ < std::ssize(plan_.steps); ++step_) {
      shared_top_ = shared_floor_;
      std::visit([&](const auto& work) { Add(plan_.steps[step_], work); }, plan_.steps[step_].work);
      AddProgress(plan_.steps[step_]);
    }
    const bool has_team = std::ranges::count(program_.tasks, Task::Threads::kTeam, &Task::threads) > 0;
    const int workers = has_team ? threads_ : 1;
    // A page apart, so that one thread's prefetches leave another's lines alone.
    const int64_t spacing =
        has_team && scratch_bytes_ > 0 ? RoundUp(scratch_bytes_, kPageBytes) + kPageBytes : scratch_bytes_;
    for (int thread = 0; thread < workers; ++thread) {
      program_.workers.push_back({.thread = thread,
                                  .scratch = shared_end_ + thread * spacing,
                                  .addresses = std::vector<void*>(max_buffers_ + kHostAlignment / sizeof(void*))});
    }
    program_.workspace_bytes = shared_end_ + workers * spacing;
    return std::move(program_);
  }

 private:
  int ThreadsFor(int64_t work) const { return work >= kMinWorkPerThread * std::min(threads_, 8) ? threads_ : 1; }

  template <typename Run>
  void AddTask(Run run, int threads, bool checks_indices = false) {
    program_.tasks.push_back(
        {std::move(run), threads > 1 ? Task::Threads::kTeam : Task::Threads::kOne, step_, checks_indices});
  }

  void Add(const Step& step, const kernel::Kernel& kernel) {
    BoundKernel bound = Bind(step, kernel);
    const int threads = bound.code.tasks() > 1 ? ThreadsFor(WorkOf(kernel)) : 1;
    AddTask(std::move(bound), threads, ChecksIndices(step));
  }

  void Add(const Step& step, const LibraryCall& call) {
    const int threads = ThreadsFor(MultiplyAdds(call) / kLanes);
    const BoundCall bound = Bind(step, call, {threads}, /*scratch=*/0);
    AddAround({&bound, 1}, threads, [&] { AddTask(bound, threads); });
    if (bound.contraction->needs().starts_threads) program_.tasks.back().threads = Task::Threads::kOwn;
  }

  void Add(const Step& step, const TileLoop& loop) {
    BoundLoop bound{.tiles = loop.tiles};
    std::vector<BoundCall> calls;
    for (const Step& inner : loop.body) {
      for (const int buffer : BuffersOf(inner)) bound.AddStream(Locate(inner, buffer), /*is_early=*/calls.empty());
      if (const auto* call = std::get_if<LibraryCall>(&inner.work)) {
        calls.push_back(Bind(inner, *call, {threads_, loop.tiles}, RoundUp(loop.scratch_bytes, kHostAlignment)));
        bound.body.emplace_back(calls.back());
        bound.multiply_adds += MultiplyAdds(*call);
      } else {
        bound.body.emplace_back(Bind(inner, std::get<kernel::Kernel>(inner.work)));
      }
    }
    scratch_bytes_ = std::max(scratch_bytes_, loop.scratch_bytes);
    AddAround(calls, threads_, [&] { AddTask(std::move(bound), threads_, ChecksIndices(step)); });
  }

  // Outside any team, because it may throw.
  void Add(const Step& /*step*/, const runtime::Collective& collective) {
    const auto run = [&plan = plan_, &collective](const Bindings& bindings, Worker& /*worker*/, Share /*share*/) {
      Communicate(plan, collective, bindings);
    };
    program_.tasks.push_back({.run = run, .threads = Task::Threads::kOwn, .step = step_});
    busy_channel_ = collective.phase == runtime::Collective::Phase::kStart ? collective.channel.get() : nullptr;
  }

  // Messages move only while their rank attends to them, so it does after each of its long steps.
  void AddProgress(const Step& step) {
    if (busy_channel_ == nullptr || Communicates(step) || std::holds_alternative<kernel::Kernel>(step.work)) return;
    AddTask([channel = busy_channel_](const Bindings& /*bindings*/, Worker& /*worker*/,
                                      Share /*share*/) { channel->Progress(); },
            1);
  }

  // Puts the calls' Begin and End phases around the task that `add` makes.
  template <typename AddMiddle>
  void AddAround(std::span<const BoundCall> calls, int threads, AddMiddle add) {
    for (const BoundCall& call : calls) {
      const Contraction::Needs needs = call.contraction->needs();
      if (needs.begins) AddTask(call.In(&Contraction::Begin), needs.starts_threads ? 1 : threads);
      if (!call.keeps_b) continue;
      program_.packing.push_back(std::move(program_.tasks.back()));
      program_.tasks.pop_back();
    }
    add();
    for (const BoundCall& call : calls) {
      if (call.contraction->needs().ends) AddTask(call.In(&Contraction::End), threads);
    }
  }

  Address Locate(const Step& step, int buffer, int64_t offset = 0) const {
    const int element_bytes = SizeOf(plan_.buffers[buffer].dtype);
    Address address{&plan_.buffers[buffer], offset * element_bytes};
    if (!step.tile_strides.empty()) {
      const std::vector<int> buffers = BuffersOf(step);
      address.tile_stride = step.tile_strides[std::ranges::find(buffers, buffer) - buffers.begin()] * element_bytes;
    }
    return address;
  }

  BoundKernel Bind(const Step& step, const kernel::Kernel& kernel) {
    BoundKernel bound{&kernel, std::move(compiled_[next_kernel_++])};
    for (const int buffer : BuffersOf(kernel)) bound.buffers.push_back(Locate(step, buffer));
    max_buffers_ = std::max(max_buffers_, bound.buffers.size());
    return bound;
  }

  BoundCall Bind(const Step& step, const LibraryCall& call, Setting setting, int64_t scratch) {
    const bool is_forward = call.kind == LibraryCall::Kind::kMatmul || call.kind == LibraryCall::Kind::kConv;
    setting.keeps_b = is_forward && plan_.buffers[call.b.buffer].is_constant;
    const auto locate = [&](const command::Array& array) { return Locate(step, array.buffer, array.layout.offset); };
    BoundCall bound{.contraction = MakeContraction(call, setting),
                    .a = locate(call.a),
                    .b = locate(call.b),
                    .bias = call.bias ? locate(*call.bias) : Address(),
                    .out = locate(call.out),
                    .scratch = scratch};
    const Contraction::Needs needs = bound.contraction->needs();
    bound.keeps_b = setting.keeps_b && needs.begins;
    // What is kept lies above all that earlier steps use, and below all that later ones do.
    bound.shared = bound.keeps_b ? shared_end_ : shared_top_;
    shared_top_ = bound.shared + RoundUp(needs.shared_bytes, kHostAlignment);
    shared_end_ = std::max(shared_end_, shared_top_);
    if (bound.keeps_b) shared_floor_ = shared_top_;
    scratch_bytes_ = std::max(scratch_bytes_, scratch + needs.scratch_bytes);
    return bound;
  }

  const runtime::Plan& plan_;
  int threads_;
  int64_t arena_end_;
  std::vector<CompiledKernel> compiled_;
  size_t next_kernel_ = 0;
  int step_ = 0;
  int64_t shared_floor_ = 0;
  int64_t shared_top_ = 0;
  int64_t shared_end_ = 0;
  int64_t scratch_bytes_ = 0;
  size_t max_buffers_ = 0;
  runtime::Channel* busy_channel_ = nullptr;
  Program program_;
};

}  // namespace

Program MakeProgram(const runtime::Plan& plan, const runtime::PlanOptions& options) {
  return ProgramBuilder(plan, options).Build();
}

}  // namespace nnc::cpu
