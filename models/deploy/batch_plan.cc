#include "models/deploy/batch_plan.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "models/deploy/replay.h"
#include "nnc/compiler/compiler.h"
#include "nnc/dynamic/backends.h"
#include "nnc/dynamic/uninitialized.h"

namespace nnc::deploy {
namespace {

class StopTap final : public runtime::Tap {
 public:
  explicit StopTap(const std::stop_token& stop) : stop_(stop) {}

  void BeforeStep(const runtime::Plan& /*plan*/, int /*step*/, const runtime::Bindings& /*bindings*/) override {
    CheckNotStopped(stop_);
  }
  void AfterStep(const runtime::Plan& /*plan*/, int /*step*/, const runtime::Bindings& /*bindings*/) override {}

 private:
  const std::stop_token& stop_;
};

}  // namespace

BatchPlan::BatchPlan(const Recording& recording, std::span<const Tensor> weights, Device device, int threads,
                     std::optional<int64_t> max_workspace_bytes)
    : backend_(BackendOf(device)), options_{.threads = threads} {
  std::map<const void*, int> weight_at;
  for (int i = 0; i < std::ssize(weights); ++i) {
    if (weights[i].defined()) weight_at.emplace(VariableAddress(weights[i]), i);
  }
  for (const Tensor& tensor : recording.captured) {
    const auto found = weight_at.find(VariableAddress(tensor));
    captured_.push_back(found == weight_at.end() ? Captured{.fixed = tensor} : Captured{.weight = found->second});
  }

  const symbolic::Graph& graph = recording.graph;
  for (const int output : graph.outputs) {
    outputs_.push_back({.dtype = graph.values[output].dtype, .layout = graph.values[output].layout});
  }
  const auto plan = std::make_shared<runtime::Plan>(compiler::CompileGraph(graph, backend_, options_));
  const int64_t end = std::ranges::count_if(graph.values, &symbolic::Value::is_input);
  for (runtime::Buffer& buffer : plan->buffers) {
    buffer.is_constant = buffer.place == runtime::Buffer::Place::kArgument && buffer.position < end &&
                         buffer.position >= end - std::ssize(captured_);
  }
  // Errors then point at the call that fails, and not at the one that made the plan.
  for (runtime::Origin& origin : plan->origins) origin.provenance = {};
  plan_ = plan;

  const auto needs = [&] { return static_cast<int64_t>(backend_.Prepare(plan_, options_)->workspace_bytes()); };
  if (!max_workspace_bytes || needs() <= *max_workspace_bytes) return;
  for (runtime::Buffer& buffer : plan->buffers) buffer.is_constant = false;
  if (const int64_t bytes = needs(); bytes > *max_workspace_bytes) {
    Fail(absl::StrCat("this batch needs ", bytes, " bytes of workspace, and max_workspace_bytes is ",
                      *max_workspace_bytes));
  }
}

std::unique_ptr<BatchPlan::Instance> BatchPlan::TakeInstance() {
  if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
    std::unique_ptr<Instance> instance = std::move(idle_.back());
    idle_.pop_back();
    return instance;
  }
  std::unique_ptr<runtime::Executable> executable = backend_.Prepare(plan_, options_);
  const Uninitialized workspace(Layout::Contiguous({static_cast<int64_t>(executable->workspace_bytes())}),
                                {kUInt8, backend_.device()});
  return std::make_unique<Instance>(std::move(executable), workspace.tensor, workspace.bytes.data());
}

TensorList BatchPlan::Run(std::span<const Tensor> inputs, std::span<const Tensor> weights, int64_t version,
                          const std::stop_token& stop) {
  std::unique_ptr<Instance> instance = TakeInstance();
  const absl::Cleanup give_back = [&] {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(instance));
  };
  // A run that fails may have packed only some of the weights.
  const bool is_unchanged = std::exchange(instance->version, 0) == version;

  instance->arguments.resize(inputs.size() + captured_.size() + outputs_.size());
  auto argument = instance->arguments.begin();
  for (const Tensor& input : inputs) *argument++ = const_cast<void*>(input.data<void>());
  for (const auto& [weight, fixed] : captured_) {
    if (!is_unchanged) *argument = const_cast<void*>(VariableAddress(weight >= 0 ? weights[weight] : fixed));
    ++argument;
  }
  TensorList outputs;
  outputs.reserve(outputs_.size());
  for (const command::TensorType& type : outputs_) {
    Uninitialized output(type.layout, {type.dtype, backend_.device()});
    *argument++ = output.bytes.data();
    outputs.push_back(std::move(output.tensor));
  }

  StopTap tap(stop);
  instance->executable->Run(
      {.arguments = instance->arguments, .workspace = instance->workspace_address, .constants_unchanged = is_unchanged},
      stop.stop_possible() ? &tap : nullptr);
  // The next run may be another thread's, and a bad index belongs to this call.
  backend_.Wait();
  instance->version = version;
  return outputs;
}

}  // namespace nnc::deploy
