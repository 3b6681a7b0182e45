#include <optional>
#include <utility>

#include "nnc/command/lowering.h"
#include "nnc/compiler/dataflow.h"
#include "nnc/compiler/passes.h"

namespace nnc::compiler {
namespace {

using command::Array;
using command::LibraryCall;
using runtime::Step;

// Each of these gives the layout back if a library can read it, with the strides of axes of size 1 made regular.

std::optional<Layout> AsDense(const Layout& layout, Layout wanted) {
  wanted.offset = layout.offset;
  return SameElements(layout, wanted) ? std::optional(wanted) : std::nullopt;
}

std::optional<Layout> AsMatrix(Layout layout, int line_axis, int unit_axis) {
  if (layout.shape[unit_axis] == 1) layout.strides[unit_axis] = 1;
  if (layout.shape[line_axis] == 1) layout.strides[line_axis] = layout.shape[unit_axis];
  const bool fits = layout.strides[unit_axis] == 1 && layout.strides[line_axis] >= layout.shape[unit_axis];
  return fits ? std::optional(layout) : std::nullopt;
}

enum class Form : uint8_t { kVector, kImage, kRowMajorMatrix, kAnyMatrix };

std::optional<Layout> AsForm(const Layout& layout, Form form) {
  if (form == Form::kVector) return AsDense(layout, Layout::Contiguous(layout.shape));
  if (form == Form::kImage) return AsDense(layout, Layout::ChannelsLast(layout.shape));
  const int rows = layout.rank() - 2;
  const std::optional<Layout> row_major = AsMatrix(layout, rows, rows + 1);
  return row_major || form == Form::kRowMajorMatrix ? row_major : AsMatrix(layout, rows + 1, rows);
}

class LayoutFitter {
 public:
  explicit LayoutFitter(runtime::Plan& plan) : plan_(plan) {}

  void Run() {
    for (Step& step : std::exchange(plan_.steps, {})) {
      std::optional<Step> after;
      if (auto* call = std::get_if<LibraryCall>(&step.work)) {
        const bool is_matmul = call->kind == LibraryCall::Kind::kMatmul;
        for (Array* input : {&call->a, &call->b}) FitInput(step, *input, is_matmul ? Form::kAnyMatrix : Form::kImage);
        if (call->bias) FitInput(step, *call->bias, Form::kVector);
        if (const auto target = Fit(call->out, is_matmul ? Form::kRowMajorMatrix : Form::kImage)) {
          after = CopyStep(step, call->out, *target);
        }
      }
      plan_.steps.push_back(std::move(step));
      if (after) plan_.steps.push_back(*std::move(after));
    }
  }

 private:
  // If the array has to move to a new buffer, returns what it was.
  std::optional<Array> Fit(Array& array, Form form) {
    if (const std::optional<Layout> layout = AsForm(array.layout, form)) {
      array.layout = *layout;
      return std::nullopt;
    }
    const Dims shape = array.shape();
    const Layout layout = form == Form::kImage ? Layout::ChannelsLast(shape) : Layout::Contiguous(shape);
    return std::exchange(array, {AddBuffer(plan_, array.dtype, shape), array.dtype, layout});
  }

  void FitInput(const Step& step, Array& array, Form form) {
    // A matrix that is broadcast over a batch is copied once.
    const Dims shape = array.shape();
    for (int axis = 0; form == Form::kAnyMatrix && axis < shape.size() - 2; ++axis) {
      if (array.layout.strides[axis] == 0) array.layout.shape[axis] = 1;
    }
    if (const std::optional<Array> source = Fit(array, form)) plan_.steps.push_back(CopyStep(step, *source, array));
    array.layout = array.layout.Expand(shape);
  }

  Step CopyStep(const Step& call, const Array& from, const Array& to) {
    Note(plan_, call, runtime::Receipt::Fate::kRelaidOut);
    kernel::Kernel copy = CopyKernel(from, to);
    for (kernel::Instruction& instruction : copy.code) instruction.origin = call.origins.back();
    return {.work = std::move(copy), .origins = call.origins};
  }

  runtime::Plan& plan_;
};

}  // namespace

void FitLibraryLayouts(runtime::Plan& plan) { LayoutFitter(plan).Run(); }

}  // namespace nnc::compiler
