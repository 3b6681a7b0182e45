#include "viz/guard/failure_file.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <deque>
#include <limits>
#include <map>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "models/deploy/exportable_ops.h"
#include "nnc/core/threads.h"
#include "nnc/cuda/devices.h"
#include "nnc/dynamic/backends.h"
#include "nnc/dynamic/basic_ops.h"
#include "viz/guard/check.h"
#include "viz/guard/evaluate.h"
#include "viz/guard/replayable_ops.h"
#include "viz/record/recording.h"

namespace nnc::guard {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kBytesPerRecord = int64_t{16} << 20;

// The program that replays may not have the user's own ops, and is only one rank, so the file keeps what those gave.
bool IsKept(const symbolic::Graph& graph, const symbolic::Value& value) {
  if (value.producer < 0) return value.is_input();
  const symbolic::Node& node = graph.nodes[value.producer];
  return FindReplayableOp(node.op->name) != node.op && !IsPartOfCheck(node);
}

fs::path FreeName(const fs::path& folder, int64_t step) {
  // The ranks of one run share a folder.
  fs::path path = fs::absolute(folder) / absl::StrCat("nan-step", step, ".nncr");
  for (int copy = 2; fs::exists(path); ++copy)
    path.replace_filename(absl::StrCat("nan-step", step, "-", copy, ".nncr"));
  return path.lexically_normal();
}

std::unique_ptr<record::RecordingWriter> Create(const fs::path& folder, record::Problem& problem) {
  fs::create_directories(folder);
  while (true) {
    const fs::path path = FreeName(folder, problem.step);
    try {
      auto writer = std::make_unique<record::RecordingWriter>(path, record::RecordingOptions{record::kNoSizeLimit});
      problem.failure_file = path.string();
      return writer;
    } catch (const Error&) {
      if (!fs::exists(path)) throw;
    }
  }
}

void AppendBytes(record::RecordingWriter& writer, int value, const Tensor& tensor) {
  const int64_t size = tensor.count() * SizeOf(tensor.dtype());
  const auto* bytes = static_cast<const char*>(tensor.data<void>());
  for (int64_t offset = 0; offset < size; offset += kBytesPerRecord) {
    record::InputBytes part{value, offset, std::string(std::min(kBytesPerRecord, size - offset), '\0')};
    BackendOf(tensor.device()).Copy(part.bytes.data(), bytes + offset, part.bytes.size());
    writer.Append(std::move(part));
  }
}

std::map<int, Tensor> ReadKept(const record::Recording& recording, const record::Graph& graph, Device device) {
  std::map<int, std::string> bytes;
  for (const record::Entry& entry : recording.entries<record::InputBytes>()) {
    const auto part = recording.Read<record::InputBytes>(entry);
    if (part.value < 0 || part.value >= std::ssize(graph.values) || part.offset != std::ssize(bytes[part.value])) {
      Fail("the parts of its inputs do not fit together");
    }
    bytes[part.value] += part.bytes;
  }
  std::map<int, Tensor> tensors;
  for (int id = 0; id < std::ssize(graph.values); ++id) {
    const record::Value& value = graph.values[id];
    const auto kept = bytes.extract(id);
    if (!kept && value.layout.count() > 0) continue;
    const std::span<const char> contents = kept ? kept.mapped() : std::span<const char>();
    tensors[id] = FromBytes(std::as_bytes(contents), {value.layout.count()}, {value.dtype, device});
  }
  return tensors;
}

// A record's graph as one that can be evaluated. Nothing in it is trusted.
class Rebuilt {
 public:
  Rebuilt(const record::Graph& recorded, Device device) : graph_{.device = device} {
    for (const record::Value& value : recorded.values) {
      graph_.AddValue({static_cast<symbolic::Value::Kind>(value.kind), value.dtype, value.producer, value.layout,
                       value.number.To(value.dtype)});
    }
    for (const record::Update& update : recorded.updates) graph_.updates.push_back({update.input, update.value});
    for (const record::Op& op : recorded.ops) Add(recorded, op);
  }

  const symbolic::Graph& graph() const { return graph_; }

 private:
  void Add(const record::Graph& recorded, const record::Op& op) {
    const std::string& name = recorded.NameOf(op);
    if (std::ssize(op.attributes) > deploy::kMaxAttributes || std::ssize(op.operands) > command::kMaxOperands) {
      Fail(absl::StrCat(name, " has too many operands or attributes"));
    }
    symbolic::Node& node =
        graph_.nodes.emplace_back(FindReplayableOp(name), command::Attributes(op.attributes), graph_.operands.size(),
                                  op.operands.size(), op.first_result, op.result_count);
    OperandList stand_ins;
    for (const record::Operand& operand : op.operands) {
      const symbolic::Value& value = graph_.values[operand.value];
      graph_.operands.push_back({operand.value, {value.dtype, value.is_number(), operand.view}});
      stand_ins.push_back(value.is_number() ? Varying(value.number)
                                            : Unbound({value.layout.count()}, {value.dtype}).AsStrided(operand.view));
    }
    if (node.op != nullptr) return CheckResults(node, stand_ins);
    node.op = &unknown_ops_.emplace_back(command::OpDef{
        .name = name,
        .infer = [](command::Inference& /*in*/) { Fail("this op is not built in, and its result was not kept"); },
        .lower = [](command::Lowering& /*l*/) {}});
  }

  void CheckResults(const symbolic::Node& node, const OperandList& operands) const {
    auto types = CheckedResults(*node.op, operands, node.attributes);
    if (node.op->updates_first_operand) {
      const symbolic::Value& whole = graph_.values[graph_.OperandsOf(node)[0].value];
      types = {{.dtype = whole.dtype, .layout = whole.layout}};
    }
    const auto is_same = [](const command::TensorType& type, const symbolic::Value& value) {
      return type.dtype == value.dtype && type.layout.count() == value.layout.count();
    };
    if (!std::ranges::equal(types, std::span(graph_.values).subspan(node.first_result, node.result_count), is_same)) {
      Fail(absl::StrCat(node.op->name, " does not give the results that it is recorded with"));
    }
  }

  symbolic::Graph graph_;
  std::deque<command::OpDef> unknown_ops_;
};

Replayed ReplayFrom(const record::Recording& recording) {
  const auto& problems = recording.entries<record::Problem>();
  if (problems.empty() || recording.entries<record::InputBytes>().empty()) {
    Fail("this recording is not a failure file; the guard's message names the one that it wrote");
  }
  if (!recording.is_complete()) Fail("this failure file is cut off, so some of its inputs may be missing");
  Replayed replayed;
  replayed.recorded.problem = recording.Read<record::Problem>(problems.front());
  replayed.recorded.program = recording.ReadProgram(replayed.recorded.problem.program);
  for (const record::Entry& entry : recording.entries<record::Samples>()) {
    replayed.recorded.samples = recording.Read<record::Samples>(entry);
  }

  const record::Program& program = replayed.recorded.program;
  const bool uses_gpu = recording.info().device != ToString(Device::Cpu()) && cuda::DeviceCount() > 0;
  const Device device = uses_gpu ? Device::Cuda() : Device::Cpu();
  // The order of a sum's terms depends on it.
  const absl::Cleanup restore = [threads = ThreadCount()] { SetThreadCount(threads); };
  SetThreadCount(std::clamp(recording.info().threads, 1, 256));

  const std::map<int, Tensor> kept = ReadKept(recording, program.graph, device);
  const Rebuilt rebuilt(program.graph, device);
  const auto known = [&](int value) { return kept.contains(value) ? kept.at(value) : Tensor(); };
  replayed.found = FailureOf(program, replayed.recorded.problem.step, Diagnose(rebuilt.graph(), known));
  return replayed;
}

}  // namespace

void SaveFailure(const fs::path& folder, const symbolic::Graph& graph, const KnownValues& known, Failure& failure) {
  // A replay that finds a checked value bad goes no further, and so needs nothing of the optimiser.
  const std::vector<int> checked = CheckedValues(graph);
  const std::vector<int>& path = failure.problem.path;
  const bool stops_at_check = !path.empty() && std::ranges::count(checked, path.back()) > 0;
  const int last = stops_at_check ? std::ranges::max(checked) : std::numeric_limits<int>::max();
  std::vector<int> kept;
  for (int id = 0; id < std::ssize(graph.values); ++id) {
    const symbolic::Value& value = graph.values[id];
    if (IsKept(graph, value) && (value.is_input() ? known(id).defined() : id <= last)) kept.push_back(id);
  }
  const std::unique_ptr<record::RecordingWriter> writer = Create(folder, failure.problem);
  absl::Cleanup remove = [&] { unlink(std::exchange(failure.problem.failure_file, {}).c_str()); };
  writer->Append(record::RunInfo{.name = absl::StrCat("failure at step ", failure.problem.step),
                                 .device = ToString(graph.device),
                                 .process = getpid(),
                                 .started = std::time(nullptr),
                                 .threads = ThreadCount()});
  writer->Append(failure.program);
  writer->Append(failure.samples);
  writer->Append(failure.problem);
  Evaluate(graph, kept, known, [&](int value, const Tensor& tensor) { AppendBytes(*writer, value, tensor); });
  writer->Append(record::Status{.state = record::Status::State::kFailed, .step = failure.problem.step});
  writer->Close();
  std::move(remove).Cancel();
}

Replayed Replay(const fs::path& file) {
  const record::Recording recording(file);
  try {
    return ReplayFrom(recording);
  } catch (const Error& error) {
    if (error.cause().starts_with(file.native())) throw;
    throw Error(absl::StrCat(file.string(), ": ", error.cause()));
  }
}

}  // namespace nnc::guard
