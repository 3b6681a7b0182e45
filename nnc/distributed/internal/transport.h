// The channels that join ranks, one file each, and what they say when that goes wrong.

#ifndef NNC_DISTRIBUTED_INTERNAL_TRANSPORT_H_
#define NNC_DISTRIBUTED_INTERNAL_TRANSPORT_H_

#include <chrono>
#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "nnc/distributed/communicator.h"
#include "nnc/runtime/channel.h"

namespace nnc::distributed {

class Transport : public runtime::Channel {
 public:
  // Throws if it has been aborted, here or by another rank. One that has only closed does not count.
  virtual void Check() = 0;
  // This rank takes part in nothing more. The others can finish what it has finished.
  virtual void Close() noexcept = 0;
};

struct Connection {
  std::shared_ptr<Transport> transport;
  CommunicatorOptions options;
  Device device;
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  int cores = 1;
};

// Through shared memory, by rank.
std::vector<std::shared_ptr<Transport>> JoinThreads(int size, std::chrono::milliseconds timeout);

// Through MPI, on the CPU.
Connection JoinProcesses(int launched, const CommunicatorOptions& options);

// Through NCCL. It takes over a connection on the host, which carries all but the elements.
std::shared_ptr<Transport> JoinGpus(const Connection& host);

// An Error.
std::exception_ptr Disagreement(int rank, const runtime::CollectiveCall& call, int other_rank,
                                const runtime::CollectiveCall& other_call);
// CommunicationErrors.
std::exception_ptr MissedDeadline(std::span<const int> ranks, std::chrono::milliseconds timeout);
std::exception_ptr Departure(int rank);

}  // namespace nnc::distributed

#endif  // NNC_DISTRIBUTED_INTERNAL_TRANSPORT_H_
