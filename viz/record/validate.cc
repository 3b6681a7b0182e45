#include "viz/record/validate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "viz/record/wire.h"

namespace nnc::record {
namespace {

// Of a step, a stride or an offset: far above any real one, and safe to add to.
constexpr int64_t kMaxAmount = int64_t{1} << 60;
constexpr double kMaxSeconds = 1e10;
constexpr size_t kMaxAttributes = 64;
constexpr size_t kMaxOpTypeBytes = 1024;

void Require(bool holds, const char* otherwise) {
  if (!holds) wire::FailCorrupt(otherwise);
}

bool IsIn(int64_t id, int64_t count) { return id >= 0 && id < count; }
bool IsInOrNone(int64_t id, int64_t count) { return id >= kNone && id < count; }
bool IsAmount(int64_t amount, int64_t most = kMaxAmount) { return amount >= 0 && amount <= most; }
bool IsTime(double start, double seconds) {
  return std::abs(start) <= kMaxSeconds && seconds >= 0 && seconds <= kMaxSeconds;
}
bool AreIn(std::span<const int> ids, int64_t count) {
  return std::ranges::all_of(ids, [&](int id) { return IsIn(id, count); });
}

void AddTo(int64_t& total, int64_t amount) {
  Require(IsAmount(amount) && IsAmount(total += amount), "a size is out of range");
}

void ValidateShape(const Dims& shape) {
  try {
    CheckShape(shape);
  } catch (const Error& error) {
    wire::FailCorrupt(error.cause());
  }
}

// After this, Layout's own methods cannot overflow.
void ValidateLayout(const Layout& layout) {
  ValidateShape(layout.shape);
  bool fits = layout.strides.size() == layout.rank() && IsAmount(layout.offset);
  for (int axis = 0; fits && axis < layout.rank(); ++axis) {
    int64_t reach = 0;
    fits = IsAmount(layout.strides[axis]) &&
           !__builtin_mul_overflow(layout.strides[axis], layout.shape[axis], &reach) && reach < kMaxAmount / kMaxRank;
  }
  Require(fits, "a layout's strides are out of range");
}

// Returns the length of each one's path.
std::vector<int64_t> ValidateScopes(const std::vector<Scope>& scopes) {
  std::vector<int> depths;
  std::vector<int64_t> lengths;
  for (const auto& [parent, name] : scopes) {
    Require(IsInOrNone(parent, std::ssize(depths)), "a scope's parent is not an earlier scope");
    depths.push_back(1 + (parent == kNone ? 0 : depths[parent]));
    lengths.push_back(1 + name.size() + (parent == kNone ? 0 : lengths[parent]));
    Require(depths.back() <= kMaxScopeDepth, "scopes are nested more than 256 deep");
  }
  return lengths;
}

// Returns how many are results.
int64_t ValidateValues(const Graph& graph) {
  int64_t bytes = 0;
  int64_t results = 0;
  for (const Value& value : graph.values) {
    ValidateLayout(value.layout);
    Require(value.layout.offset == 0 && value.layout.is_dense(), "a value is not dense");
    AddTo(bytes, value.bytes());
    const bool is_result = value.kind == Value::Kind::kResult;
    results += is_result ? 1 : 0;
    Require(is_result || value.producer == kNone, "a value that is no result has a producer");
    Require(IsInOrNone(value.gradient, std::ssize(graph.values)), "a value's gradient is no value");
  }
  return results;
}

void ValidateOp(const Graph& graph, int id) {
  const Op& op = graph.ops[id];
  Require(IsIn(op.type, std::ssize(graph.types)) && IsInOrNone(op.scope, std::ssize(graph.scopes)) &&
              IsInOrNone(op.file, std::ssize(graph.files)) && op.line >= 0,
          "an op's type, scope or line does not exist");
  Require(op.attributes.size() <= kMaxAttributes, "an op has too many attributes");
  Require(IsInOrNone(op.forward, id), "an op's forward op is not an earlier op");
  Require(op.first_result >= 0 && op.result_count > 0 && op.result_count <= std::ssize(graph.values) - op.first_result,
          "an op's results are no values");
  for (const Value& result : std::span(graph.values).subspan(op.first_result, op.result_count)) {
    Require(result.producer == id, "an op's result has another producer");
  }
  for (const auto& [value, view] : op.operands) {
    Require(IsIn(value, std::ssize(graph.values)) && graph.values[value].producer < id,
            "an operand is not an earlier value");
    ValidateLayout(view);
    Require(view.count() == 0 || view.offset + view.span() <= graph.values[value].layout.count(),
            "an operand lies outside its value");
  }
}

void ValidateGraph(const Graph& graph) {
  for (const OpType& type : graph.types) {
    Require(type.name.size() + type.attribute_names.size() <= kMaxOpTypeBytes, "an op's name is too long");
  }
  const std::vector<int64_t> scope_lengths = ValidateScopes(graph.scopes);
  int64_t unclaimed_results = ValidateValues(graph);
  int64_t text_bytes = 0;
  for (const int64_t length : scope_lengths) text_bytes += length;
  for (int id = 0; id < std::ssize(graph.ops); ++id) {
    ValidateOp(graph, id);
    const Op& op = graph.ops[id];
    unclaimed_results -= op.result_count;
    const int64_t path_bytes = graph.NameOf(op).size() + (op.scope == kNone ? 0 : scope_lengths[op.scope]);
    text_bytes += path_bytes * (1 + op.result_count) + (op.file == kNone ? 0 : graph.files[op.file].size());
  }
  Require(text_bytes <= kMaxPathBytes, "the paths of a graph's ops are too long");
  Require(unclaimed_results == 0, "a result is not among its producer's");

  const int64_t values = std::ssize(graph.values);
  Require(AreIn(graph.outputs, values) && IsInOrNone(graph.loss, values), "an output or the loss is no value");
  for (const auto& [input, value] : graph.updates) {
    Require(IsIn(input, values) && IsIn(value, values), "an update names no value");
  }
}

void ValidateBuffers(const std::vector<Buffer>& buffers, int64_t values, int64_t kernels) {
  int64_t bytes = 0;
  for (const Buffer& buffer : buffers) {
    ValidateShape(buffer.shape);
    AddTo(bytes, buffer.bytes());
    Require(IsAmount(buffer.position), "a buffer's position is out of range");
    Require(IsInOrNone(buffer.replaces, std::ssize(buffers)) && IsInOrNone(buffer.value, values),
            "a buffer names a buffer or a value that does not exist");
    Require((buffer.first_kernel == kNone && buffer.last_kernel == kNone) ||
                (IsIn(buffer.last_kernel, kernels) && IsAmount(buffer.first_kernel, buffer.last_kernel)),
            "a buffer's lifetime is out of range");
  }
  std::vector<int> first_reached_from(buffers.size(), kNone);
  for (int start = 0; start < std::ssize(buffers); ++start) {
    int id = start;
    for (; id != kNone && first_reached_from[id] == kNone; id = buffers[id].replaces) first_reached_from[id] = start;
    Require(id == kNone || first_reached_from[id] != start, "buffers replace each other in a circle");
  }
}

void ValidateLinks(const std::vector<Link>& links, int64_t ops, int64_t buffers) {
  absl::flat_hash_set<int> computed;
  for (const auto& [kind, op, other] : links) {
    if (kind == Link::Kind::kComputes || kind == Link::Kind::kRecomputes) {
      Require(IsInOrNone(op, ops) && computed.insert(op).second, "a kernel computes no op, or one twice");
    } else {
      Require(computed.contains(op) && (kind == Link::Kind::kUses ? computed.contains(other) : IsIn(other, buffers)),
              "a kernel's link names what it does not have");
    }
  }
}

void ValidateKernels(const std::vector<Kernel>& kernels, int64_t ops, int64_t buffers, bool is_body = false) {
  int64_t work = 0;
  for (const Kernel& kernel : kernels) {
    Require(AreIn(kernel.ops, ops) && std::ranges::adjacent_find(kernel.ops, std::greater_equal()) == kernel.ops.end(),
            "a kernel's ops do not exist, or are out of order");
    Require(AreIn(kernel.reads, buffers) && AreIn(kernel.writes, buffers), "a kernel's buffers do not exist");
    for (const int64_t amount : {kernel.flops, kernel.bytes, kernel.tiles, kernel.scratch_bytes}) AddTo(work, amount);
    ValidateLinks(kernel.links, ops, buffers);
    const bool is_loop = kernel.kind == Kernel::Kind::kTileLoop;
    Require(is_loop ? !is_body : kernel.body.empty(), "a kernel has a body that it cannot have");
    ValidateKernels(kernel.body, ops, buffers, /*is_body=*/true);
  }
}

void ValidateReceipts(const std::vector<Receipt>& receipts, int64_t ops) {
  for (const Receipt& receipt : receipts) {
    Require(IsIn(receipt.op, ops) && (receipt.fate == Receipt::Fate::kSameAs ? IsIn(receipt.other, receipt.op)
                                                                             : IsInOrNone(receipt.other, ops)),
            "a receipt names no op");
  }
}

// Each axis of the window, with its size.
std::array<std::pair<int, int64_t>, 3> SidesOf(const Window& window) {
  return {{{window.row_axis, window.rows}, {window.column_axis, window.columns}, {window.plane_axis, window.planes}}};
}

// Returns how many elements it has.
int64_t ValidateWindow(const Window& window, int rank) {
  int64_t count = 1;
  std::array<bool, kMaxRank> is_taken = {};
  for (const auto& [axis, size] : SidesOf(window)) {
    Require(axis == kNone || (IsIn(axis, rank) && !std::exchange(is_taken[axis], true)), "a window's axes are wrong");
    Require(IsAmount(size, Window::kMaxElements), "a window is too large");
    count *= size;
  }
  Require(count <= Window::kMaxElements, "a window is too large");
  Require(std::ranges::all_of(window.first, [](int64_t index) { return IsAmount(index, kMaxElements); }),
          "a window's first index is out of range");
  return count;
}

// The records that describe a program's steps.
class Checker {
 public:
  explicit Checker(const Bounds& program) : program_(program), values_(std::ssize(program.value_types)) {}

  void operator()(const Progress& progress) const {
    Require(IsTime(progress.start, progress.seconds), "a step's time is out of range");
  }

  void operator()(const Explanation& explanation) const {
    for (const auto& [pass, kernels, buffers] : explanation.stages) {
      ValidateBuffers(buffers, values_, std::ssize(kernels));
      ValidateKernels(kernels, program_.ops, std::ssize(buffers));
    }
    ValidateReceipts(explanation.refusals, program_.ops);
    Require(std::ssize(explanation.listings) == program_.kernels, "the listings are not one for each kernel");
  }

  void operator()(const GeneratedSource& source) const {
    Require(IsIn(source.kernel, program_.kernels), "source code is of no kernel");
  }

  void operator()(const Timeline& timeline) const {
    for (const Timeline::Span& span : timeline.spans) {
      Require(IsInOrNone(span.kernel, program_.kernels) && IsAmount(span.first_op, program_.ops) &&
                  IsAmount(span.op_count, program_.ops - span.first_op),
              "a span names a kernel or ops that do not exist");
      Require(IsTime(span.start, span.seconds), "a span's time is out of range");
    }
  }

  void operator()(const Samples& samples) const {
    for (const Sample& sample : samples.samples) {
      Check(sample.value, sample.statistics);
      Require(sample.histogram.size() <= kMaxHistogramBins &&
                  std::ranges::all_of(sample.histogram, [](int64_t count) { return IsAmount(count, kMaxElements); }),
              "a histogram is out of range");
    }
  }

  void operator()(const Health& health) const {
    for (const Health::Parameter& parameter : health.parameters) CheckValue(parameter.value);
    for (const auto& [value, units, dead] : health.activations) {
      CheckValue(value);
      Require(IsAmount(units, kMaxElements) && IsAmount(dead, units), "a count of units is out of range");
    }
  }

  void operator()(const Elements& elements) const {
    const auto& [dtype, shape] = TypeOf(elements.value);
    const Window& window = elements.window;
    const int64_t count = ValidateWindow(window, shape.size());
    Require(window.first.size() == shape.size(), "a window has another rank than its value");
    Require(std::ssize(elements.bytes) == count * SizeOf(dtype), "a window's bytes do not match its size");
    if (count == 0) return;
    Dims last = window.first;
    for (const auto& [axis, size] : SidesOf(window)) {
      Require(axis != kNone || size == 1, "a window has a size but no axis for it");
      if (axis != kNone) last[axis] += size - 1;
    }
    Require(IsIndexOf(last, shape), "a window lies outside its value");
  }

  void operator()(const Problem& problem) const {
    Require(IsInOrNone(problem.op, program_.ops) && AreIn(problem.path, values_), "a problem names no op or value");
    Require(problem.index.empty() || IsIndexOf(problem.index, TypeOf(problem.value).shape),
            "a problem's element lies outside its value");
    if (problem.value != kNone) CheckValue(problem.value);
    Check(problem.statistics);
    for (const Problem::Operand& operand : problem.operands) Check(operand.value, operand.statistics);
  }

  void operator()(const InputBytes& input) const {
    const auto& [dtype, shape] = TypeOf(input.value);
    Require(IsAmount(input.offset, ElementCount(shape) * SizeOf(dtype) - std::ssize(input.bytes)),
            "an input's bytes lie outside it");
  }

 private:
  static bool IsIndexOf(const Dims& index, const Dims& shape) { return std::ranges::equal(index, shape, IsIn); }

  static void Check(const Statistics& statistics) {
    Require(IsAmount(statistics.count, kMaxElements) && IsAmount(statistics.zeros, statistics.count) &&
                IsAmount(statistics.nans, statistics.count - statistics.zeros) &&
                IsAmount(statistics.infinities, statistics.count - statistics.zeros - statistics.nans),
            "the counts of some statistics do not add up");
  }
  void Check(int value, const Statistics& statistics) const {
    CheckValue(value);
    Check(statistics);
  }
  void CheckValue(int value) const { Require(IsIn(value, values_), "a record names a value that its program lacks"); }
  const Bounds::Type& TypeOf(int value) const {
    CheckValue(value);
    return program_.types[program_.value_types[value]];
  }

  const Bounds& program_;
  int64_t values_;
};

void ValidateAlone(const RunInfo& info) {
  constexpr int64_t kYear10000 = 253402300800;
  Require(IsAmount(info.process) && IsAmount(info.started, kYear10000) && info.threads >= 0,
          "a run's process, start or threads are out of range");
}
void ValidateAlone(const Status& status) {
  Require(IsAmount(status.dropped) && IsAmount(status.thinned), "a count of records is out of range");
}
void ValidateAlone(const Program& program) { Validate(program); }

struct TypeHash {
  size_t operator()(const Bounds::Type& type) const {
    return absl::HashOf(type.dtype, absl::MakeConstSpan(type.shape.data(), type.shape.size()));
  }
};

}  // namespace

Bounds::Bounds(const Program& program)
    : ops(program.graph.ops.size()), kernels(program.plan ? program.plan->kernels.size() : 0) {
  absl::flat_hash_map<Type, int, TypeHash> ids;
  value_types.reserve(program.graph.values.size());
  for (const Value& value : program.graph.values) {
    const auto [entry, is_new] = ids.try_emplace(Type{value.dtype, value.layout.shape}, types.size());
    if (is_new) types.push_back(entry->first);
    value_types.push_back(entry->second);
  }
}

std::optional<int> ProgramOf(const Record& record) {
  if (const auto* program = std::get_if<Program>(&record)) return program->id;
  return std::visit(
      [](const auto& message) -> std::optional<int> {
        if constexpr (requires { message.program; }) return message.program;
        return std::nullopt;
      },
      record);
}

void Validate(const Program& program) {
  Require(program.id >= 0, "a program's id is negative");
  ValidateGraph(program.graph);
  if (!program.plan) return;
  const auto& [buffers, kernels, receipts, arena_bytes] = *program.plan;
  ValidateBuffers(buffers, std::ssize(program.graph.values), std::ssize(kernels));
  ValidateKernels(kernels, std::ssize(program.graph.ops), std::ssize(buffers));
  ValidateReceipts(receipts, std::ssize(program.graph.ops));
  Require(IsAmount(arena_bytes), "an arena's size is out of range");
  for (const Buffer& buffer : buffers) {
    Require(buffer.first_kernel == kNone || buffer.position + buffer.bytes() <= arena_bytes,
            "a buffer lies outside the arena");
  }
}

void Validate(const Record& record, const Bounds* program) {
  std::visit(
      [&](const auto& message) {
        if constexpr (requires { message.step; }) Require(IsAmount(message.step), "a step's number is out of range");
        if constexpr (requires { ValidateAlone(message); }) {
          ValidateAlone(message);
        } else {
          Require(program != nullptr, "a record names a program that has not come before it");
          const Checker check(*program);
          check(message);
        }
      },
      record);
}

void Validate(const Request& request) {
  if (const auto* watch = std::get_if<Watch>(&request)) {
    Require(watch->paths.size() <= kMaxWatches && watch->views.size() <= kMaxWatches, "more than 4096 watches");
    for (const Watch::View& view : watch->views) ValidateWindow(view.window, kMaxRank);
  } else if (const auto* source = std::get_if<WantSource>(&request)) {
    Require(source->program >= 0 && source->kernel >= 0, "an id is negative");
  }
}

}  // namespace nnc::record
