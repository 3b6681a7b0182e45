#include "models/layers/parameter.h"

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/variable_id.h"

namespace nnc {

void ModuleTensor::Adopt(Tensor tensor) {
  if (awaited_ != nullptr) frozen_ = awaited_->tensor.defined() ? !awaited_->tensor.requires_grad() : awaited_->frozen;
  if (is_parameter_) tensor.RequireGrad(!frozen_);
  if (tensor.name().empty() && !path_.empty()) tensor.SetName(path_);
  if (awaited_ != nullptr && !awaited_->tensor.defined()) awaited_->tensor = tensor;
  awaited_ = nullptr;
  Tensor::operator=(std::move(tensor));
}

const std::shared_ptr<ModuleTensor::Awaited>& ModuleTensor::Await() {
  if (awaited_ == nullptr) awaited_ = std::make_shared<Awaited>(Awaited{.frozen = frozen_});
  return awaited_;
}

void ModuleTensor::Freeze(bool frozen) {
  FollowTie();
  frozen_ = frozen;
  if (awaited_ != nullptr) awaited_->frozen = frozen;
  if (is_parameter_ && defined()) RequireGrad(!frozen);
}

void ModuleTensor::TieTo(ModuleTensor& source) {
  FollowTie();
  source.FollowTie();
  if (is_parameter_ != source.is_parameter_) {
    Fail(absl::StrCat("cannot tie ", path_, " to ", source.path_, ": one is a parameter and the other a buffer"));
  }
  if (defined() && source.defined() && shape() != source.shape()) {
    Fail(absl::StrCat("cannot tie ", path_, ", which is ", ToString(shape()), ", to ", source.path_, ", which is ",
                      ToString(source.shape())));
  }
  frozen_ = source.defined() ? !source.requires_grad() : source.frozen_;
  if (source.defined()) {
    awaited_ = nullptr;
    Adopt(source);
  } else if (defined()) {
    source.Adopt(*this);
  } else {
    awaited_ = source.Await();
  }
}

void ModuleTensor::Initialize(std::function<void(const Tensor&)> initialize) {
  FollowTie();
  if (defined()) {
    const Initializing initializing;
    return initialize(*this);
  }
  Await()->initialize = std::move(initialize);
}

const void* ModuleTensor::Identity() const {
  if (defined()) return VariableId(*this);
  return awaited_ != nullptr ? static_cast<const void*>(awaited_.get()) : this;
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

PooledVector<Tensor> Distinct(std::span<const Tensor> tensors) {
  absl::flat_hash_map<const void*, const Tensor*, absl::Hash<const void*>, std::equal_to<>,
                      PoolAllocator<std::pair<const void* const, const Tensor*>>>
      seen;
  seen.reserve(tensors.size());
  PooledVector<Tensor> distinct;
  distinct.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    const auto [first, is_new] = seen.try_emplace(VariableId(tensor), &tensor);
    if (is_new || !AreTied(*first->second, tensor)) distinct.push_back(tensor);
  }
  return distinct;
}

}  // namespace nnc
