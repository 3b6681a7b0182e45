// Finds the ranks and their devices.

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "nnc/core/provenance.h"
#include "nnc/core/threads.h"
#include "nnc/cuda/plugin.h"
#include "nnc/distributed/communicator.h"
#include "nnc/distributed/internal/transport.h"

namespace nnc {
namespace {

using distributed::Connection;

CommunicatorOptions Checked(CommunicatorOptions options) {
  if (options.timeout.count() <= 0) Fail("connect: the timeout must be positive");
  if (options.bucket_bytes <= 0) Fail("connect: the bucket size must be positive");
  // A deadline must fit the clock.
  options.timeout = std::min<std::chrono::milliseconds>(options.timeout, std::chrono::years(100));
  return options;
}

void CheckDevices(const std::vector<Device>& devices) {
  if (devices.empty() || devices.size() > kMaxThreads) {
    Fail(absl::StrCat("connect: there must be from 1 to ", kMaxThreads, " ranks, not ", devices.size()));
  }
  if (std::ranges::all_of(devices, &Device::is_host)) return;
  for (const Device device : devices) {
    if (device.is_host()) Fail(absl::StrCat("connect: cannot mix ", ToString(device), " with GPUs"));
    if (std::ranges::count(devices, device) > 1) Fail("connect: two ranks cannot share " + ToString(device));
  }
  for (const Device device : devices) cuda::LoadPlugin().BackendFor(device.index);
}

Device GpuOf(const Connection& connection) {
  const int gpus = cuda::LoadPlugin().DeviceCount();
  // A scheduler may show each rank only its own.
  if (gpus == 1 && std::getenv("CUDA_VISIBLE_DEVICES") != nullptr) return Device::Cuda();
  if (gpus < connection.local_size) {
    Fail(absl::StrCat("connect: the ", connection.local_size, " ranks on this machine need a GPU each, but it has ",
                      gpus));
  }
  return Device::Cuda(connection.local_rank);
}

Communicator Complete(Connection host) {
  if (!host.device.is_host()) host.transport = JoinGpus(host);
  return Communicator(std::move(host));
}

}  // namespace

std::vector<Communicator> ConnectThreads(const std::vector<Device>& devices, CommunicatorOptions options,
                                         Location where) {
  const CallSite site(where);
  options = Checked(options);
  CheckDevices(devices);
  const auto size = static_cast<int>(devices.size());
  const auto transports = distributed::JoinThreads(size, options.timeout);
  std::vector<Communicator> communicators;
  for (int rank = 0; rank < size; ++rank) {
    communicators.push_back(Complete({.transport = transports[rank],
                                      .options = options,
                                      .device = devices[rank],
                                      .rank = rank,
                                      .size = size,
                                      .local_rank = rank,
                                      .local_size = size,
                                      .cores = std::max(1, ThreadCount() / size)}));
  }
  return communicators;
}

// mpirun comes first, since it may run inside a step of Slurm. SLURM_NTASKS would not do: a batch script has it too.
// PMI_SIZE is from other makers' launchers, which must end in an error and not in runs that know nothing of each other.
int LaunchedProcesses() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"}) {
    const char* text = std::getenv(variable);
    if (text == nullptr) continue;
    int count = 0;
    if (!absl::SimpleAtoi(text, &count) || count < 1) {
      Fail(absl::StrCat(variable, " must be a count of processes, not '", text, "'"));
    }
    return count;
  }
  return 1;
}

std::optional<Communicator> ConnectProcesses(Device::Kind kind, CommunicatorOptions options, Location where) {
  const CallSite site(where);
  options = Checked(options);
  const int launched = LaunchedProcesses();
  if (launched == 1) return std::nullopt;
  Connection connection = distributed::JoinProcesses(launched, options);
  try {
    connection.device = kind == Device::Kind::kCuda ? GpuOf(connection) : Device{kind};
  } catch (const Error&) {
    connection.transport->Abort(std::current_exception());
    connection.transport->Close();
    throw;
  }
  return Complete(std::move(connection));
}

}  // namespace nnc
