#include "models/layers/summary.h"

#include <cxxabi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <ostream>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "nnc/dynamic/static_graph.h"
#include "nnc/dynamic/variable_id.h"
#include "nnc/symbolic/graph.h"

namespace nnc {
namespace {

int64_t BytesOf(const Tensor& tensor) { return tensor.count() * SizeOf(tensor.dtype()); }

TensorList Record(GraphBuilder& builder, const Module& model, const std::vector<TensorSpec>& specs, Device device) {
  const OnDevice on_device(device);
  const NoGrad no_grad;
  TensorList inputs;
  for (const TensorSpec& spec : specs) {
    inputs.push_back(builder.Input(absl::StrCat("input ", inputs.size()), spec.shape, {spec.dtype, device}));
  }
  return model.Call(inputs);
}

// Without namespaces or template arguments.
std::string StructName(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> demangled(abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr),
                                                         std::free);
  std::string name = demangled ? demangled.get() : type.name();
  if (name.find("lambda") != std::string::npos || name.ends_with(')')) return "function";
  name = name.substr(0, name.find('<'));
  return name.substr(name.rfind(':') + 1);
}

class Summarizer final : public internal::CallObserver {
 public:
  // An op that was passed as a layer has no name but that of what it records.
  struct BareOp {
    size_t row;
    Module module;
    std::vector<TensorSpec> inputs;
  };

  Summarizer(ModelSummary& summary, std::vector<BareOp>& ops) : summary_(summary), ops_(ops) {}

  void Enter(std::string_view name) override {
    std::string path;
    if (!open_.empty()) {
      Open& outer = open_.back();
      outer.calls_others = true;
      path = absl::StrCat(outer.path, outer.path.empty() || name.empty() ? "" : ".", name);
    }
    open_.push_back({path});
  }

  void Leave(const Module& module, const internal::ModuleBody& body, std::span<const Tensor> inputs,
             std::span<const Tensor> outputs) override {
    const Open call = std::move(open_.back());
    open_.pop_back();
    ModelSummary::Row row = {call.path, module.kind(), {outputs.begin(), outputs.end()}};
    for (const Tensor& parameter : module.Parameters()) {
      if (counted_.insert(VariableId(parameter)).second) row.parameters += parameter.count();
    }
    if (call.calls_others && row.parameters == 0) return;

    for (const Tensor& output : outputs) {
      const auto is_viewed = [&](const Tensor& input) { return input.SharesVariableWith(output); };
      if (std::ranges::none_of(inputs, is_viewed)) summary_.activation_bytes += BytesOf(output);
    }
    if (row.kind.empty()) {
      row.kind = StructName(body.type());
      if (!body.is_user_code) ops_.push_back({summary_.rows.size(), module, {inputs.begin(), inputs.end()}});
    }
    summary_.rows.push_back(std::move(row));
  }

 private:
  struct Open {
    std::string path;
    bool calls_others = false;
  };

  ModelSummary& summary_;
  std::vector<BareOp>& ops_;
  std::vector<Open> open_;
  std::set<const void*> counted_;
};

std::string WithCommas(int64_t number) {
  std::string text = absl::StrCat(number);
  for (int64_t i = std::ssize(text) - 3; i > 0; i -= 3) text.insert(i, ",");
  return text;
}

std::string Mebibytes(int64_t bytes) { return absl::StrFormat("%.2f MiB", static_cast<double>(bytes) / (1 << 20)); }

}  // namespace

std::vector<TensorSpec> DryRun(const Module& model, const std::vector<TensorSpec>& inputs, Device device,
                               Location where) {
  const CallSite site(where);
  GraphBuilder builder(where);
  const TensorList outputs = Record(builder, model, inputs, device);
  return {outputs.begin(), outputs.end()};
}

ModelSummary Summarize(const Module& model, const std::vector<TensorSpec>& inputs, Device device, Location where) {
  const CallSite site(where);
  ModelSummary summary;
  std::vector<Summarizer::BareOp> ops;
  {
    Summarizer summarizer(summary, ops);
    DryRun(model, inputs, device);
  }
  for (const Summarizer::BareOp& op : ops) {
    GraphBuilder builder;
    Record(builder, op.module, op.inputs, device);
    const StaticGraph recorded = builder.Finish({});
    const auto& nodes = recorded.graph().nodes;
    summary.rows[op.row].kind = nodes.empty() ? "identity" : nodes.back().op->name;
  }

  for (size_t i = 0; const auto& [path, tensor, first] : model.Slots()) {
    if (first != i++ || !tensor->defined()) continue;
    (tensor->is_parameter() ? summary.parameter_bytes : summary.buffer_bytes) += BytesOf(*tensor);
    if (tensor->is_parameter()) summary.parameters += tensor->count();
    if (tensor->requires_grad()) {
      summary.trainable += tensor->count();
      summary.gradient_bytes += BytesOf(*tensor);
    }
  }
  return summary;
}

std::string ToString(const ModelSummary& summary) {
  const auto append_spec = [](std::string* text, const TensorSpec& spec) { *text += ToString(spec.dtype, spec.shape); };
  std::vector<std::array<std::string, 4>> lines = {{"Layer", "Kind", "Output", "Parameters"}};
  for (const ModelSummary::Row& row : summary.rows) {
    lines.push_back({row.path.empty() ? "(model)" : row.path, row.kind, absl::StrJoin(row.outputs, ", ", append_spec),
                     WithCommas(row.parameters)});
  }
  std::array<int, 4> widths = {};
  for (const auto& line : lines) {
    for (size_t i = 0; i < widths.size(); ++i) widths[i] = std::max(widths[i], static_cast<int>(line[i].size()));
  }
  std::string text;
  for (const auto& [path, kind, outputs, parameters] : lines) {
    absl::StrAppendFormat(&text, "%-*s  %-*s  %-*s  %*s\n", widths[0], path, widths[1], kind, widths[2], outputs,
                          widths[3], parameters);
  }
  absl::StrAppendFormat(&text, "Parameters: %s, of which %s are trained\n", WithCommas(summary.parameters),
                        WithCommas(summary.trainable));
  absl::StrAppendFormat(&text, "Memory: parameters %s, gradients %s, buffers %s, layers' outputs %s\n",
                        Mebibytes(summary.parameter_bytes), Mebibytes(summary.gradient_bytes),
                        Mebibytes(summary.buffer_bytes), Mebibytes(summary.activation_bytes));
  return text;
}

std::ostream& operator<<(std::ostream& stream, const ModelSummary& summary) { return stream << ToString(summary); }

}  // namespace nnc
