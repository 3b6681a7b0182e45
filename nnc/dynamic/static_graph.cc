#include "nnc/dynamic/static_graph.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "nnc/core/threads.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/internal/runner.h"
#include "nnc/dynamic/internal/trace.h"

namespace nnc {

using internal::Cell;
using internal::Ref;
using internal::View;

struct StaticGraph::Impl {
  // One of the graph's inputs: a tensor that was captured, or else the caller's number `declared`.
  struct Input {
    Ref<Cell> captured;
    int declared = -1;
    int symbol = -1;
    bool is_written = false;
  };

  internal::Runner& Compiled() {
    if (!runner || runner->threads() != ThreadCount()) runner.emplace(graph, /*specialize=*/true);
    return *runner;
  }

  void CheckFits(const Tensor& tensor, int symbol, std::string_view role, size_t position) const {
    const symbolic::Value& value = graph.values[symbol];
    if (tensor.dtype() != value.dtype || tensor.shape() != value.layout.shape || tensor.device() != graph.device) {
      Fail(absl::StrCat("run: ", role, " ", position, " must be ", ToString(value.dtype, value.layout.shape), " on ",
                        ToString(graph.device), ", not ", ToString(tensor.dtype(), tensor.shape()), " on ",
                        ToString(tensor.device())));
    }
  }

  symbolic::Graph graph;
  std::vector<Input> inputs;
  size_t declared_count = 0;
  std::optional<internal::Runner> runner;
};

namespace {

// The pointers for one run.
class Arguments {
 public:
  void Add(Cell& cell, const View* view, bool is_written) {
    if (is_written) cell.PrepareToWrite();
    cell.value->CheckReady();
    const internal::Bytes& bytes = cell.value->bytes;
    std::byte* begin = view != nullptr ? view->address() : bytes.data();
    const size_t size = view != nullptr ? view->type.layout.count() * SizeOf(view->type.dtype) : bytes.size();
    pointers.push_back(begin);
    extents.push_back({begin, size, is_written, view != nullptr || bytes.is_exposed()});
  }

  // One of the caller's tensors.
  void Add(const Tensor& tensor, bool is_written) {
    internal::Variable& variable = View::VariableOf(tensor);
    if (tensor.layout().is_contiguous()) {
      Add(*variable.cell, &View::Of(tensor), is_written);
      if (is_written) variable.SetSlot({});
    } else if (is_written) {
      Fail("run: a tensor that the graph writes must be contiguous");
    } else {
      Add(copies.emplace_back(tensor.Contiguous()), false);
    }
  }

  PooledVector<void*> pointers;
  PooledVector<internal::Extent> extents;
  PooledVector<Tensor> copies;
};

}  // namespace

StaticGraph::StaticGraph(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
StaticGraph::StaticGraph(StaticGraph&&) noexcept = default;
StaticGraph& StaticGraph::operator=(StaticGraph&&) noexcept = default;
StaticGraph::~StaticGraph() = default;

const symbolic::Graph& StaticGraph::graph() const { return impl_->graph; }
const runtime::Plan& StaticGraph::plan() { return impl_->Compiled().plan(); }

std::vector<Tensor> StaticGraph::Run(const std::vector<Tensor>& inputs, Location where) {
  const CallSite site(where);
  std::vector<Tensor> outputs;
  for (const int symbol : graph().outputs) {
    const symbolic::Value& value = graph().values[symbol];
    outputs.push_back(internal::NewTensor(internal::AllocateValue(value.dtype, graph().device, value.layout)));
  }
  Run(inputs, outputs);
  return outputs;
}

void StaticGraph::Run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Location where) {
  const CallSite site(where);
  const NoGrad no_grad;
  if (IsTracing()) Fail("run: a static graph cannot run inside a compiled function or a graph builder");
  if (inputs.size() != impl_->declared_count || outputs.size() != graph().outputs.size()) {
    Fail(absl::StrCat("run: the graph has ", impl_->declared_count, " inputs and ", graph().outputs.size(),
                      " outputs, but got ", inputs.size(), " and ", outputs.size()));
  }
  Arguments arguments;
  for (const Impl::Input& input : impl_->inputs) {
    if (input.captured) {
      arguments.Add(*input.captured, nullptr, input.is_written);
    } else {
      impl_->CheckFits(inputs[input.declared], input.symbol, "input", input.declared);
      arguments.Add(inputs[input.declared], input.is_written);
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    impl_->CheckFits(outputs[i], graph().outputs[i], "output", i);
    arguments.Add(outputs[i], /*is_written=*/true);
  }
  CheckApart(arguments.extents);
  impl_->Compiled().Run(arguments.pointers, {});
}

struct GraphBuilder::Impl {
  void CheckOpen() const {
    if (internal::current_trace != &trace) Fail("this graph builder has finished, or belongs to another thread");
  }

  internal::Trace trace{/*runs_once=*/false};
  std::vector<int> declared;  // Symbols.
};

GraphBuilder::GraphBuilder(Location where) : impl_(std::make_unique<Impl>()) {
  if (IsTracing()) throw Error("a graph cannot be built inside a compiled function or another graph", where);
  impl_->trace.Begin();
}

GraphBuilder::~GraphBuilder() { impl_->trace.End(); }

Tensor GraphBuilder::Input(std::string name, const Dims& shape, TensorOptions options, Location where) {
  const CallSite site(where);
  impl_->CheckOpen();
  Tensor input = Unbound(shape, options).SetName(std::move(name));
  impl_->trace.Declare(View::VariableOf(input));
  impl_->declared.push_back(impl_->trace.SymbolOf(View::VariableOf(input)));
  return input;
}

StaticGraph GraphBuilder::Finish(const std::vector<Tensor>& outputs, Location where) {
  const CallSite site(where);
  impl_->CheckOpen();
  internal::Trace& trace = impl_->trace;
  const absl::Cleanup end = [&] { trace.End(); };
  for (const Tensor& output : outputs) {
    // A copy is contiguous and nobody else's, and the compiler fuses it away.
    const Tensor copy = CopyAs(output, output.dtype(), Layout::Contiguous(output.shape()).order());
    trace.graph().outputs.push_back(trace.SymbolOf(View::VariableOf(copy)));
  }
  trace.Seal();

  auto impl = std::make_unique<StaticGraph::Impl>();
  impl->declared_count = impl_->declared.size();
  for (const internal::Trace::Input& input : trace.inputs()) {
    const auto declared = std::ranges::find(impl_->declared, input.symbol);
    impl->inputs.push_back({declared == impl_->declared.end() ? input.cell : Ref<Cell>(),
                            static_cast<int>(declared - impl_->declared.begin()), input.symbol, input.is_written});
  }
  impl->graph = trace.graph();
  for (symbolic::Value& value : impl->graph.values) {
    if (value.is_number()) value.kind = symbolic::Value::Kind::kConstant;
  }
  return StaticGraph(std::move(impl));
}

}  // namespace nnc
