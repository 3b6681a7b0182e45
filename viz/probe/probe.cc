#include "viz/probe/probe.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "nnc/core/provenance.h"
#include "viz/probe/sampler.h"

namespace nnc {
namespace {

constexpr const char* kVariable = "NNC_PROBE";

struct Process {
  static Process& Get() {
    static absl::NoDestructor<Process> process;
    return *process;
  }

  std::recursive_mutex mutex;
  bool has_probe = false;
  std::unique_ptr<Probe> from_environment;
  // The file that the environment's probe has made.
  std::filesystem::path record;
};

// Under mpirun or srun the others would take the first one's socket and file, and have the same to tell.
bool IsFirstRank() {
  for (const char* variable : {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    if (const char* rank = std::getenv(variable)) return std::string_view(rank) == "0";
  }
  return true;
}

// The program's own probe takes the place of the environment's, and takes over its file if it has none.
void RetireEnvironmentProbe(ProbeOptions& options) {
  Process& process = Process::Get();
  if (process.from_environment == nullptr) return;
  process.from_environment.reset();
  if (process.record.empty() || !IsFirstRank()) return;
  std::error_code names_no_file;
  if (!options.record.empty() && !equivalent(options.record, process.record, names_no_file)) return;
  options.record = process.record;
  remove(process.record, names_no_file);
}

}  // namespace

class Probe::Impl {
 public:
  std::filesystem::path socket;
  pid_t process = getpid();
  // The sampler comes last, so that it is called first and sees the guard's failures from outside.
  std::optional<NanGuard> guard;
  std::optional<probe::Sampler> sampler;
};

Probe::Probe(ProbeOptions options, Location where) : impl_(std::make_unique<Impl>()) {
  const CallSite site(where);
  if (options.sample_every < 0) Fail(absl::StrCat("probe: sample_every cannot be ", options.sample_every));
  Process& process = Process::Get();
  const std::scoped_lock lock(process.mutex);
  RetireEnvironmentProbe(options);
  if (process.has_probe) Fail("probe: this process already has one");
  if (options.guard) impl_->guard.emplace(*options.guard);
  if ((options.attachable || !options.record.empty()) && IsFirstRank()) {
    impl_->socket = impl_->sampler.emplace(std::move(options)).socket();
  }
  process.has_probe = true;
}

Probe::~Probe() {
  // The child of a fork has none of the threads, and the socket and the file are not its own.
  if (impl_->process != getpid()) {
    static absl::NoDestructor<std::unique_ptr<Impl>> inherited;
    *inherited = std::move(impl_);
    return;
  }
  const std::scoped_lock lock(Process::Get().mutex);
  impl_.reset();
  Process::Get().has_probe = false;
}

const std::filesystem::path& Probe::socket() const { return impl_->socket; }

bool Probe::WaitForViewer(std::chrono::milliseconds timeout) const {
  return !impl_->socket.empty() && impl_->sampler->orders().WaitForViewer(timeout);
}

void Probe::MarkStopped() const {
  if (impl_->sampler) impl_->sampler->MarkStopped();
}

void internal::StartProbeFromEnvironment() {
  const char* const setting = std::getenv(kVariable);
  if (setting == nullptr || *setting == '\0') return;
  ProbeOptions options;
  bool is_on = true;
  if (!absl::SimpleAtob(setting, &is_on)) options.record = std::filesystem::absolute(setting);
  // The programs that this one starts must not write to the same file.
  unsetenv(kVariable);
  if (!is_on) return;
  Process& process = Process::Get();
  try {
    process.from_environment = std::make_unique<Probe>(options);
  } catch (const Error& error) {
    std::fprintf(stderr, "nnc: %s\n", absl::StrCat(kVariable, ": ", error.cause()).c_str());
    std::exit(2);
  }
  process.record = options.record;
  std::atexit([] { Process::Get().from_environment.reset(); });
}

}  // namespace nnc
