// Collectives among the replicas of one process. One thread makes each call for all of them.
//
//   nnc::Group group({nnc::Device::Cuda(0), nnc::Device::Cuda(1)});
//   group.AllReduce({first.grad(), second.grad()});  // Both now hold the sum.

#ifndef NNC_DISTRIBUTED_GROUP_H_
#define NNC_DISTRIBUTED_GROUP_H_

#include <chrono>
#include <memory>
#include <vector>

#include "nnc/dynamic/tensor.h"

namespace nnc {

namespace cuda {
class Communicator;
}  // namespace cuda

struct GroupOptions {
  // How long connecting, and each collective, may wait for a GPU.
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
};

// A collective takes one tensor for each rank, on that rank's device, all of one dtype and shape. It writes them in
// place and off the tape, or if it fails, not at all. It cannot be part of a compiled function.
class Group {
 public:
  // Either all on the host, where ranks may share a device, or all different GPUs, which then talk through NCCL.
  explicit Group(std::vector<Device> devices, GroupOptions options = {}, Location where = Location::current());
  Group(Group&&) noexcept;
  Group& operator=(Group&&) noexcept;
  ~Group();

  int size() const { return static_cast<int>(devices_.size()); }

  // Each becomes the sum of all.
  void AllReduce(const std::vector<Tensor>& tensors, Location where = Location::current());
  // Only the root's does.
  void Reduce(const std::vector<Tensor>& tensors, int root, Location where = Location::current());
  // Each becomes the root's.
  void Broadcast(const std::vector<Tensor>& tensors, int root, Location where = Location::current());

 private:
  enum class Kind : uint8_t { kAllReduce, kReduce, kBroadcast };

  void Check(Kind kind, const std::vector<Tensor>& tensors, int root) const;
  void Run(Kind kind, const std::vector<Tensor>& tensors, int root, Location where);
  std::vector<Tensor> ResultsOnGpus(Kind kind, const std::vector<Tensor>& tensors, int root);

  std::vector<Device> devices_;
  std::unique_ptr<cuda::Communicator> gpus_;
};

}  // namespace nnc

#endif  // NNC_DISTRIBUTED_GROUP_H_
