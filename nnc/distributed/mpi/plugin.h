// What libnnc_mpi.so offers to the rest of nnc: the little of MPI that it needs. Both sides come from one build.

#ifndef NNC_DISTRIBUTED_MPI_PLUGIN_H_
#define NNC_DISTRIBUTED_MPI_PLUGIN_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace nnc::mpi {

inline constexpr int kAnyRank = -1;
inline constexpr int kMaxTag = 32767;
inline constexpr int64_t kMaxMessageBytes = 1 << 30;
// It stays in cache, and within the small /dev/shm of a container.
inline constexpr int64_t kSharedBytes = 4 << 20;

struct World {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
  int local_size = 1;
  // A core that several ranks may use counts as a fraction.
  double cores = 1;
  // By rank, kSharedBytes that all can reach. Empty unless all are on one machine, and MPI can provide it.
  std::vector<std::byte*> shared;
};

// One thread uses it at a time. A failure is a std::runtime_error.
class Plugin {
 public:
  using Request = void*;

  // These two wait for all ranks, however long that takes. They leave an MPI that the program started as it is.
  virtual World Initialize() = 0;
  virtual void Finalize() = 0;

  // The memory is MPI's until IsDone says so. Messages from one rank with one tag arrive in order.
  virtual Request Send(int rank, int tag, std::span<const std::byte> message) = 0;
  virtual Request Receive(int rank, int tag, std::span<std::byte> message) = 0;
  // Moves all messages on. Once it is true, the request no longer exists.
  virtual bool IsDone(Request request) = 0;

 protected:
  ~Plugin() = default;
};

}  // namespace nnc::mpi

// The shared object's one symbol.
extern "C" nnc::mpi::Plugin* NncMpiPlugin();

#endif  // NNC_DISTRIBUTED_MPI_PLUGIN_H_
