#include "models/layers/parameter.h"

#include "absl/strings/str_cat.h"
#include "nnc/dynamic/basic_ops.h"

namespace nnc {

void ModuleTensor::Adopt(Tensor tensor) {
  if (is_parameter_) tensor.RequireGrad(!frozen_);
  if (tensor.name().empty() && !path_.empty()) tensor.SetName(path_);
  Tensor::operator=(std::move(tensor));
}

void ModuleTensor::CheckFits(const Dims& shape, const Tensor& input) const {
  if (shape == this->shape()) return;
  Fail(absl::StrCat(path_, " is ", ToString(dtype(), this->shape()), ", but the input ",
                    ToString(input.dtype(), input.shape()), " needs it to be ", ToString(shape)));
}

Tensor ModuleTensor::Allocate(const Dims& shape, const Tensor& input) const {
  if (path_.empty()) Fail("no module lists this parameter or buffer: name it in NNC_MEMBERS, and call it as a Module");
  const DType dtype = options_.dtype.value_or(input.dtype() == kFloat64 ? kFloat64 : kFloat32);
  return Zeros(shape, {dtype, input.device()}).Contiguous(options_.format);
}

Tensor ModuleTensor::CopyOf(const Tensor& value) const {
  if (defined()) return value.To(device()).Clone().To(dtype());
  const bool channels_last = options_.format == MemoryFormat::kChannelsLast && value.rank() > 2;
  const Layout layout = channels_last ? Layout::ChannelsLast(value.shape()) : Layout::Contiguous(value.shape());
  return CopyAs(value, options_.dtype.value_or(ComputeType(value.dtype())), layout.order());
}

bool AreTied(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined() || !a.SharesVariableWith(b)) return false;
  if (SameElements(a.layout(), b.layout())) return true;
  Fail(absl::StrCat("two parameters are different views of one variable, ", a.name(),
                    ": clone them, or list it once and take the views where it is used"));
}

}  // namespace nnc
