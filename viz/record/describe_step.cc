#include "viz/record/describe_step.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "nnc/compiler/compiler.h"

namespace nnc::record {
namespace {

using command::LibraryCall;
using compiler::IsWork;
using kernel::Instruction;
using runtime::Step;
using runtime::TileLoop;
using Code = kernel::Op;

// Far more than could ever run, and safe to add up.
constexpr double kMaxFlops = 1e15;

// Each instruction on floats counts once, a multiply-add twice, for each point at which it can differ.
double FlopsOf(const kernel::Kernel& kernel) {
  uint64_t inner_axes = 0;
  for (size_t axis = 0; axis < kernel.axes.size(); ++axis) inner_axes |= uint64_t{kernel.axes[axis].inner} << axis;
  std::vector<uint64_t> varies_along;
  double flops = 0;
  for (const Instruction& code : kernel.code) {
    uint64_t axes = IsReduction(code.op) ? inner_axes : 0;
    for (size_t axis = 0; axis < code.map.strides.size(); ++axis) axes |= uint64_t{code.map.strides[axis] != 0} << axis;
    for (const kernel::Id arg : code.args) axes |= arg == kernel::kNone ? 0 : varies_along[arg];
    varies_along.push_back(IsReduction(code.op) ? axes & ~inner_axes : axes);

    const bool counts = (code.op >= Code::kNeg && code.op <= Code::kMax) || IsReduction(code.op);
    if (!IsFloat(code.dtype) || (!counts && code.op != Code::kStoreAdd)) continue;
    double points = code.op == Code::kFma ? 2 : 1;
    for (size_t axis = 0; axis < kernel.axes.size(); ++axis) {
      if ((axes >> axis & 1) != 0) points *= kernel.axes[axis].extent;
    }
    flops += points;
  }
  return flops;
}

// Those of the definition, whatever method the library takes.
double FlopsOf(const LibraryCall& call) {
  if (call.a.layout.rank() == 0) return 0;
  if (call.kind == LibraryCall::Kind::kMatmul) return 2.0 * call.out.layout.count() * call.a.shape().back();
  const Layout& output = (call.kind == LibraryCall::Kind::kConv ? call.out : call.a).layout;
  const Layout& weight = (call.kind == LibraryCall::Kind::kConvWeightGradient ? call.out : call.b).layout;
  return 2.0 * output.count() * weight.Select(0, 0).count();
}

// The bytes that must pass to and from memory: no element counts twice one way, and a tile's scratch not at all.
class Traffic {
 public:
  explicit Traffic(const runtime::Plan& plan) : plan_(plan) {}

  void Add(const Step& step, double times) {
    if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) {
      for (const Instruction& code : kernel->code) {
        if (!IsAccess(code.op)) continue;
        const int64_t elements = IsPlainAccess(code) ? Footprint(*kernel, code.map) : PointCount(*kernel);
        elements_[{code.buffer, IsStore(code.op)}] += times * elements;
      }
    } else if (const auto* call = std::get_if<LibraryCall>(&step.work)) {
      ForEachInput(*call,
                   [&](const command::Array& in) { elements_[{in.buffer, false}] += times * in.layout.count(); });
      elements_[{call->out.buffer, true}] += times * call->out.layout.count();
    } else if (const auto* loop = std::get_if<TileLoop>(&step.work)) {
      for (const Step& inner : loop->body) Add(inner, loop->tiles);
    } else if (std::get<runtime::Collective>(step.work).phase == runtime::Collective::Phase::kStart) {
      for (const int buffer : WritesOf(step)) elements_[{buffer, false}] = elements_[{buffer, true}] = kMaxElements;
    }
  }

  int64_t bytes() const {
    int64_t bytes = 0;
    for (const auto& [access, elements] : elements_) {
      const runtime::Buffer& buffer = plan_.buffers[access.first];
      if (buffer.place == runtime::Buffer::Place::kTile) continue;
      bytes += static_cast<int64_t>(std::min<double>(elements * SizeOf(buffer.dtype), buffer.bytes()));
    }
    return bytes;
  }

 private:
  const runtime::Plan& plan_;
  absl::flat_hash_map<std::pair<int, bool>, double> elements_;  // By buffer, and whether they are written.
};

class StepDescriber {
 public:
  StepDescriber(const runtime::Plan& plan, const Step& step) : plan_(plan) { FindOwnOps(step); }

  Kernel Describe(const Step& step, int64_t times) {
    Kernel result = {.title = runtime::Describe(plan_, step),
                     .ops = step.origins,
                     .reads = ReadsOf(step),
                     .writes = WritesOf(step),
                     .commits = step.commits};
    linked_.clear();
    double flops = 0;
    if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) {
      flops = FlopsOf(*kernel);
      AddLinks(*kernel, result);
    } else if (const auto* call = std::get_if<LibraryCall>(&step.work)) {
      result.kind = Kernel::Kind::kLibraryCall;
      result.routine = Name(call->kind);
      flops = FlopsOf(*call);
      const int op = AddOp(FirstOp(step), result);
      for (const int buffer : result.reads) AddLink({Link::Kind::kReads, op, buffer}, result);
      AddLink({Link::Kind::kWrites, op, call->out.buffer}, result);
    } else if (const auto* loop = std::get_if<TileLoop>(&step.work)) {
      result.kind = Kernel::Kind::kTileLoop;
      result.tiles = loop->tiles;
      result.scratch_bytes = loop->scratch_bytes;
      for (const Step& inner : loop->body) flops += result.body.emplace_back(Describe(inner, loop->tiles)).flops;
    } else {
      result.kind = Kernel::Kind::kCollective;
      const int op = AddOp(FirstOp(step), result);
      for (const int buffer : result.writes) {
        AddLink({Link::Kind::kReads, op, plan_.buffers[buffer].replaces}, result);
        AddLink({Link::Kind::kWrites, op, buffer}, result);
      }
    }
    result.flops = static_cast<int64_t>(std::min(flops * times, kMaxFlops));
    Traffic traffic(plan_);
    traffic.Add(step, times);
    result.bytes = traffic.bytes();
    return result;
  }

 private:
  static int FirstOp(const Step& step) { return step.origins.empty() ? kNone : step.origins.front(); }
  bool IsBackward(int op) const { return op != kNone && plan_.origins[op].provenance.backward; }

  // All but the forward ops that the step runs for a gradient's sake alone.
  void FindOwnOps(const Step& step) {
    if (const auto* loop = std::get_if<TileLoop>(&step.work)) {
      for (const Step& inner : loop->body) FindOwnOps(inner);
    } else if (const auto* kernel = std::get_if<kernel::Kernel>(&step.work)) {
      std::vector<bool> is_stored(kernel->code.size());
      for (int id = std::ssize(kernel->code) - 1; id >= 0; --id) {
        const Instruction& code = kernel->code[id];
        if (!IsWork(code) || !(IsBackward(code.origin) || IsStore(code.op) || is_stored[id])) continue;
        own_ops_.insert(code.origin);
        for (const kernel::Id arg : code.args) {
          if (arg != kernel::kNone && !IsBackward(code.origin)) is_stored[arg] = true;
        }
      }
    } else {
      own_ops_.insert(FirstOp(step));
    }
  }

  void AddLink(const Link& link, Kernel& result) {
    if (linked_.emplace(link.kind, link.op, link.other).second) result.links.push_back(link);
  }

  int AddOp(int op, Kernel& result) {
    AddLink({op == kNone || own_ops_.contains(op) ? Link::Kind::kComputes : Link::Kind::kRecomputes, op}, result);
    return op;
  }

  void AddLinks(const kernel::Kernel& kernel, Kernel& result) {
    for (const Instruction& code : kernel.code) {
      if (!IsWork(code)) continue;
      const int op = AddOp(code.origin, result);
      if (code.op == Code::kLoad) AddLink({Link::Kind::kReads, op, code.buffer}, result);
      for (const kernel::Id arg : code.args) {
        if (arg == kernel::kNone) continue;
        const Instruction& input = kernel.code[arg];
        if (IsWork(input)) {
          if (input.origin != op) AddLink({Link::Kind::kUses, op, input.origin}, result);
        } else if (input.op == Code::kLoad) {
          AddLink({Link::Kind::kReads, op, input.buffer}, result);
        }
      }
      if (!IsStore(code.op)) continue;
      const runtime::Buffer& buffer = plan_.buffers[code.buffer];
      const bool keeps_some = code.op == Code::kStoreAdd || Footprint(kernel, code.map) < ElementCount(buffer.shape);
      if (buffer.replaces != kNone && keeps_some) AddLink({Link::Kind::kReads, op, buffer.replaces}, result);
      AddLink({Link::Kind::kWrites, op, code.buffer}, result);
    }
  }

  const runtime::Plan& plan_;
  absl::flat_hash_set<int> own_ops_;
  absl::flat_hash_set<std::tuple<Link::Kind, int, int>> linked_;  // Of the kernel at hand.
};

}  // namespace

Kernel DescribeStep(const runtime::Plan& plan, const Step& step) { return StepDescriber(plan, step).Describe(step, 1); }

}  // namespace nnc::record
