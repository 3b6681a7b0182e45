#include "absl/cleanup/cleanup.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/compile.h"
#include "nnc/dynamic/internal/trace.h"
#include "nnc/dynamic/recording.h"
#include "nnc/dynamic/uninitialized.h"
#include "nnc/dynamic/variable_id.h"
#include "nnc/dynamic/write_watch.h"

namespace nnc {

using internal::View;

Uninitialized::Uninitialized(const Layout& layout, TensorOptions options)
    : tensor(internal::NewTensor(internal::AllocateValue(options.dtype, options.device, layout))),
      bytes(View::Of(tensor).address(), View::Of(tensor).value().byte_count()) {}

Recording Record(std::span<const command::TensorType> inputs, Device device, const TensorFunction& function) {
  if (IsTracing()) Fail("a graph cannot be built inside a compiled function or another graph");
  const NoGrad no_grad;
  const OnDevice on_device(device);
  internal::Trace trace(/*runs_once=*/false);
  trace.Begin();
  const absl::Cleanup end = [&] { trace.End(); };

  std::vector<Tensor> placeholders;
  for (const command::TensorType& input : inputs) {
    placeholders.push_back(internal::NewTensor(internal::UnboundValue(input.dtype, device, input.layout)));
    trace.Declare(View::VariableOf(placeholders.back()));
  }
  for (const Tensor& output : function(placeholders)) {
    // A copy is contiguous and nobody else's, and the compiler fuses it away.
    const Tensor copy = CopyAs(output, output.dtype(), Layout::Contiguous(output.shape()).order());
    trace.graph().outputs.push_back(trace.SymbolOf(View::VariableOf(copy)));
  }
  trace.Seal();

  Recording recording{trace.graph()};
  for (const internal::Trace::Input& input : trace.inputs().subspan(inputs.size())) {
    auto variable = internal::Ref<internal::Variable>::Make();
    variable->cell = input.cell;
    recording.captured.push_back(View::Wrap(std::move(variable), input.value->dtype, input.value->layout));
  }
  for (symbolic::Value& value : recording.graph.values) {
    if (value.is_number()) value.kind = symbolic::Value::Kind::kConstant;
  }
  return recording;
}

const void* VariableId(const Tensor& tensor) { return &internal::View::VariableOf(tensor); }

WriteWatch::WriteWatch(const Tensor& tensor)
    : tensor_(tensor), contents_(internal::NewTensor(internal::Ref(&View::Of(tensor).value()))) {}

bool WriteWatch::was_written() const { return &View::Of(tensor_).value() != &View::Of(contents_).value(); }

}  // namespace nnc
