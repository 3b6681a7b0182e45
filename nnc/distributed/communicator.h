// Collectives among ranks, which are threads of one process or the processes of mpirun or srun.
//
//   std::optional<nnc::Communicator> world = nnc::ConnectProcesses();
//   auto step = nnc::Compile([&](Tensor x, Tensor y) {
//     optimizer.Backward(CrossEntropy(model(x), y) / world->size());
//     std::vector<Tensor> gradients;
//     for (const Tensor& parameter : optimizer.parameters()) gradients.push_back(parameter.grad());
//     world->AllReduce(gradients);  // Starts on the last layers while backward is still at the first.
//     optimizer.Step();
//   });
//
// Every rank makes the same calls in the same order, eagerly or compiled, with tensors of the same dtypes and shapes.
// Those of a sum also have their axes in the same order in memory. Ranks that disagree all get an Error.
//
// A collective that fails, or a compiled step that fails while it runs one, aborts the communicator. Such a step
// changes nothing on any rank that runs it compiled; an eager collective that is aborted halfway may have written part
// of its tensors. A step whose index checks need the result of its last collective must end with Barrier().

#ifndef NNC_DISTRIBUTED_COMMUNICATOR_H_
#define NNC_DISTRIBUTED_COMMUNICATOR_H_

#include <chrono>
#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "nnc/dynamic/tensor.h"

namespace nnc {

namespace distributed {
struct Connection;
}  // namespace distributed

// A rank has gone, or has missed the deadline. It is no fault of the input, and so no Error.
class CommunicationError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct CommunicatorOptions {
  // How long a rank waits for the others: to connect, in a collective, and to part.
  std::chrono::milliseconds timeout = std::chrono::minutes(5);
  // Tensors travel in buckets, last tensor first. A bucket is closed once it has this much.
  int64_t bucket_bytes = int64_t{256} << 10;
};

// One rank's end. One thread uses it at a time, except that any may call Abort.
class Communicator {
 public:
  explicit Communicator(distributed::Connection connection);
  Communicator(Communicator&&) noexcept;
  Communicator& operator=(Communicator&&) noexcept;
  // Ranks that still expect this one in a collective get a CommunicationError. A process waits for the others to part.
  ~Communicator();

  int rank() const;
  int size() const;
  // Among the ranks on this machine.
  int local_rank() const;
  int local_size() const;
  // Where its tensors must be.
  Device device() const;
  // This rank's share of the cores that it may use, for SetThreadCount. At least 1.
  int cores() const;

  // These write in place and off the tape. With one rank they do nothing.
  //
  // Each tensor becomes the sum of all ranks', with the same bits on every rank. List parameters' gradients in the
  // order of the forward pass.
  void AllReduce(std::span<const Tensor> tensors, Location where = Location::current());
  // Only the root's does.
  void Reduce(std::span<const Tensor> tensors, int root, Location where = Location::current());
  // Each becomes the root's.
  void Broadcast(std::span<const Tensor> tensors, int root, Location where = Location::current());

  // The same for one tensor.
  void AllReduce(const Tensor& tensor, Location where = Location::current()) { AllReduce({&tensor, 1}, where); }
  void Reduce(const Tensor& tensor, int root, Location where = Location::current()) {
    Reduce({&tensor, 1}, root, where);
  }
  void Broadcast(const Tensor& tensor, int root, Location where = Location::current()) {
    Broadcast({&tensor, 1}, root, where);
  }

  // Returns when all ranks have called it.
  void Barrier(Location where = Location::current()) { AllReduce(std::span<const Tensor>(), where); }

  // Every rank's present and later collectives throw `cause`, or the cause of an earlier failure. Other processes get
  // its message, in an Error if it is one and otherwise in a CommunicationError. Call it when a rank cannot go on.
  void Abort(std::exception_ptr cause) noexcept;
  // With a CommunicationError.
  void Abort(std::string_view cause);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

// A rank for each device, to be used by a thread each. Either all are on the host, or all are different GPUs.
std::vector<Communicator> ConnectThreads(const std::vector<Device>& devices, CommunicatorOptions options = {},
                                         Location where = Location::current());

// How many processes mpirun or srun has started, this one included; 1 without them.
int LaunchedProcesses();

// A rank for each of those, or nothing if there is only one. On GPUs each takes that of its local rank. Fails if MPI
// cannot be loaded, or does not find the others. A process connects once, and parts on the thread that connected.
std::optional<Communicator> ConnectProcesses(Device::Kind kind = Device::Kind::kCpu, CommunicatorOptions options = {},
                                             Location where = Location::current());

}  // namespace nnc

#endif  // NNC_DISTRIBUTED_COMMUNICATOR_H_
