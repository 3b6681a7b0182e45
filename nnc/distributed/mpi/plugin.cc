#include "nnc/distributed/mpi/plugin.h"

#include <mpi.h>
#include <sched.h>

#include <array>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace nnc::mpi {
namespace {

void Check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw std::runtime_error(std::string("MPI has failed: ") + text.data());
}

// mpirun binds a rank to a core, to a whole socket or to nothing, depending on how many there are.
double ShareOfCores(MPI_Comm machine) {
  cpu_set_t own{};
  sched_getaffinity(0, sizeof(own), &own);
  std::array<int, CPU_SETSIZE> users{};
  for (int core = 0; core < CPU_SETSIZE; ++core) users[core] = CPU_ISSET(core, &own) ? 1 : 0;
  Check(MPI_Allreduce(MPI_IN_PLACE, users.data(), CPU_SETSIZE, MPI_INT, MPI_SUM, machine));
  double share = 0;
  for (int core = 0; core < CPU_SETSIZE; ++core) share += CPU_ISSET(core, &own) ? 1.0 / users[core] : 0;
  return share;
}

class OpenMpi final : public Plugin {
 public:
  World Initialize() override {
    int threading = MPI_THREAD_SINGLE;
    Check(MPI_Initialized(&is_borrowed_));
    // The only windows here are of shared memory. Open MPI's other kinds print errors where they lack their hardware.
    if (is_borrowed_ == 0) setenv("OMPI_MCA_osc", "sm", /*replace=*/0);
    Check(is_borrowed_ != 0 ? MPI_Query_thread(&threading)
                            : MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threading));
    if (threading < MPI_THREAD_SERIALIZED) throw std::runtime_error("MPI was started without MPI_THREAD_SERIALIZED");
    Check(MPI_Comm_dup(MPI_COMM_WORLD, &all_));
    Check(MPI_Comm_set_errhandler(all_, MPI_ERRORS_RETURN));

    World world;
    MPI_Comm machine = MPI_COMM_NULL;
    Check(MPI_Comm_rank(all_, &world.rank));
    Check(MPI_Comm_size(all_, &world.size));
    Check(MPI_Comm_split_type(all_, MPI_COMM_TYPE_SHARED, world.rank, MPI_INFO_NULL, &machine));
    Check(MPI_Comm_rank(machine, &world.local_rank));
    Check(MPI_Comm_size(machine, &world.local_size));
    world.cores = ShareOfCores(machine);
    Check(MPI_Comm_free(&machine));
    if (world.local_size == world.size) world.shared = ShareMemory(world.size);
    return world;
  }

  void Finalize() override {
    if (window_ != MPI_WIN_NULL) Check(MPI_Win_free(&window_));
    if (is_borrowed_ == 0) Check(MPI_Finalize());
  }

  Request Send(int rank, int tag, std::span<const std::byte> message) override {
    MPI_Request request = MPI_REQUEST_NULL;
    Check(MPI_Isend(message.data(), static_cast<int>(message.size()), MPI_BYTE, rank, tag, all_, &request));
    return request;
  }

  Request Receive(int rank, int tag, std::span<std::byte> message) override {
    MPI_Request request = MPI_REQUEST_NULL;
    const int source = rank == kAnyRank ? MPI_ANY_SOURCE : rank;
    Check(MPI_Irecv(message.data(), static_cast<int>(message.size()), MPI_BYTE, source, tag, all_, &request));
    return request;
  }

  bool IsDone(Request request) override {
    auto* handle = static_cast<MPI_Request>(request);
    int is_done = 0;
    Check(MPI_Test(&handle, &is_done, MPI_STATUS_IGNORE));
    return is_done != 0;
  }

 private:
  std::vector<std::byte*> ShareMemory(int size) {
    MPI_Info info = MPI_INFO_NULL;
    Check(MPI_Info_create(&info));
    // Each rank's part then starts a page.
    Check(MPI_Info_set(info, "alloc_shared_noncontig", "true"));
    void* own = nullptr;
    MPI_Win window = MPI_WIN_NULL;
    int all_have_it = MPI_Win_allocate_shared(kSharedBytes, 1, info, all_, &own, &window) == MPI_SUCCESS ? 1 : 0;
    Check(MPI_Info_free(&info));
    Check(MPI_Allreduce(MPI_IN_PLACE, &all_have_it, 1, MPI_INT, MPI_MIN, all_));
    if (all_have_it == 0) return {};
    window_ = window;
    std::vector<std::byte*> parts(size);
    for (int rank = 0; rank < size; ++rank) {
      MPI_Aint bytes = 0;
      int unit = 0;
      Check(MPI_Win_shared_query(window_, rank, &bytes, &unit, &parts[rank]));
    }
    return parts;
  }

  int is_borrowed_ = 0;
  MPI_Comm all_ = MPI_COMM_NULL;
  MPI_Win window_ = MPI_WIN_NULL;
};

}  // namespace
}  // namespace nnc::mpi

nnc::mpi::Plugin* NncMpiPlugin() {
  static nnc::mpi::OpenMpi plugin;
  return &plugin;
}
