#include "nnc/distributed/group.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "nnc/cuda/plugin.h"
#include "nnc/dynamic/autograd.h"
#include "nnc/dynamic/basic_ops.h"
#include "nnc/dynamic/compile.h"

namespace nnc {
namespace {

// In the order of the ranks, so that it repeats.
Tensor SumOnHost(const std::vector<Tensor>& tensors) {
  Tensor sum = tensors.front().To(ComputeType(tensors.front().dtype()));
  for (const Tensor& term : std::span(tensors).subspan(1)) sum = sum + term.To(sum.device());
  return sum;
}

}  // namespace

Group::Group(std::vector<Device> devices, GroupOptions options, Location where) : devices_(std::move(devices)) {
  const CallSite site(where);
  if (devices_.empty()) Fail("group: needs at least one device");
  if (options.timeout.count() <= 0) Fail("group: the timeout must be positive");
  if (std::ranges::all_of(devices_, &Device::is_host)) return;
  for (const Device device : devices_) {
    if (device.is_host()) Fail(absl::StrCat("group: cannot mix ", ToString(device), " with GPUs"));
    if (std::ranges::count(devices_, device) > 1)
      Fail(absl::StrCat("group: two ranks cannot share ", ToString(device)));
  }
  gpus_ = cuda::LoadPlugin().Connect(devices_, options.timeout);
}

Group::Group(Group&&) noexcept = default;
Group& Group::operator=(Group&&) noexcept = default;
Group::~Group() = default;

void Group::AllReduce(const std::vector<Tensor>& tensors, Location where) { Run(Kind::kAllReduce, tensors, 0, where); }
void Group::Reduce(const std::vector<Tensor>& tensors, int root, Location where) {
  Run(Kind::kReduce, tensors, root, where);
}
void Group::Broadcast(const std::vector<Tensor>& tensors, int root, Location where) {
  Run(Kind::kBroadcast, tensors, root, where);
}

void Group::Check(Kind kind, const std::vector<Tensor>& tensors, int root) const {
  const auto reject = [&](const auto&... cause) {
    Fail(absl::StrCat(std::array{"all_reduce: ", "reduce: ", "broadcast: "}[static_cast<int>(kind)], cause...));
  };
  if (IsTracing()) reject("cannot be part of a compiled function");
  if (std::ssize(tensors) != size()) reject("needs a tensor for each of ", size(), " ranks, not ", tensors.size());
  if (root < 0 || root >= size()) reject("the root ", root, " is not one of the ", size(), " ranks");
  const Tensor& first = tensors.front();
  if (kind != Kind::kBroadcast && first.dtype() == kBool) reject("cannot sum bools");
  for (int rank = 0; rank < size(); ++rank) {
    const Tensor& tensor = tensors[rank];
    if (tensor.device() != devices_[rank]) {
      reject("rank ", rank, " is on ", ToString(devices_[rank]), ", but its tensor is on ", ToString(tensor.device()));
    }
    if (tensor.dtype() != first.dtype() || tensor.shape() != first.shape()) {
      reject("rank ", rank, " has ", ToString(tensor.dtype(), tensor.shape()), ", but rank 0 has ",
             ToString(first.dtype(), first.shape()));
    }
    if (tensor.layout().is_broadcast()) reject("rank ", rank, " has an expanded tensor, which cannot be written");
  }
}

// NCCL works on contiguous copies, so that a failure leaves the tensors as they were.
std::vector<Tensor> Group::ResultsOnGpus(Kind kind, const std::vector<Tensor>& tensors, int root) {
  std::vector<Tensor> copies;
  std::vector<void*> addresses;
  for (const Tensor& tensor : tensors) {
    copies.push_back(CopyAs(tensor, tensor.dtype(), Layout::Contiguous(tensor.shape()).order()));
    addresses.push_back(copies.back().mutable_data<void>());
  }
  const cuda::Communicator::Buffers buffers{addresses, tensors.front().count(), tensors.front().dtype()};
  if (kind == Kind::kAllReduce) gpus_->AllReduce(buffers);
  if (kind == Kind::kReduce) gpus_->Reduce(buffers, root);
  if (kind == Kind::kBroadcast) gpus_->Broadcast(buffers, root);
  return copies;
}

void Group::Run(Kind kind, const std::vector<Tensor>& tensors, int root, Location where) {
  const CallSite site(where);
  Check(kind, tensors, root);
  if (tensors.front().count() == 0) return;
  const NoGrad no_grad;
  const std::vector<Tensor> results =
      gpus_ != nullptr
          ? ResultsOnGpus(kind, tensors, root)
          : std::vector(tensors.size(), kind == Kind::kBroadcast ? tensors[root].Clone() : SumOnHost(tensors));
  for (int rank = 0; rank < size(); ++rank) {
    if (kind != Kind::kReduce || rank == root) tensors[rank].CopyFrom(results[rank]);
  }
}

}  // namespace nnc
