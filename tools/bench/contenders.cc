#include "tools/bench/contenders.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"
#include "tools/bench/subprocess.h"

namespace nnc::bench {
namespace {

namespace fs = std::filesystem;

std::vector<Peer> PeersOn(Device device) {
  if (device == Device::Cuda()) {
    return {
        {"torch eager", nullptr, "torch_workloads.py", {"--mode=eager"}},
        {"torch compile", nullptr, "torch_workloads.py", {"--mode=compile"}},
        {"torch graph", nullptr, "torch_workloads.py", {"--mode=graph"}},
        {"torch compile-graph", nullptr, "torch_workloads.py", {"--mode=compile-graph"}},
    };
  }
  if (device != Device::Cpu()) Fail(absl::StrCat("no peer runs on the device '", ToString(device), "'"));
  return {
      {"torch openblas eager", "torch_openblas", "torch_workloads.py", {"--mode=eager"}},
      {"torch openblas compile", "torch_openblas", "torch_workloads.py", {"--mode=compile"}},
      {"torch mkl eager", "torch_mkl", "torch_workloads.py", {"--mode=eager"}},
      {"torch mkl compile", "torch_mkl", "torch_workloads.py", {"--mode=compile"}},
      {"jax jit", "jax", "jax_workloads.py", {}},
  };
}

fs::path ThisProgram() { return fs::read_symlink("/proc/self/exe"); }

// The repository's tools folder, as Bazel links it beside the program.
fs::path ToolsFolder() {
  fs::path folder = ThisProgram().concat(".runfiles") / "nnc" / "tools";
  if (!fs::exists(folder / "environment")) {
    Fail("the peers' scripts are in the repository: use `tools/bazel run //tools:nnc -- bench --peers` there");
  }
  return folder;
}

fs::path EnvironmentFolder(const fs::path& tools, const char* name) {
  const std::string output = OutputOf({tools / "environment", name});
  return output.substr(output.rfind('\n') + 1);
}

Variables PeerVariables(const Settings& settings, const fs::path& tools, const TemporaryFolder& cache) {
  Variables variables = CurrentVariables();
  if (!settings.device.is_host()) {
    // Time on a GPU is dear, so a cache that the caller has filled may serve.
    variables.try_emplace("TORCHINDUCTOR_CACHE_DIR", cache.path());
    return variables;
  }
  // OPENBLAS_CORETYPE, for one, would hold OpenBLAS to an older processor's kernels.
  std::erase_if(variables, [](const auto& entry) { return entry.first.starts_with("OPENBLAS_"); });
  // Otherwise glibc returns each large tensor to the system, and the page faults double the time of a cnn step.
  variables["MALLOC_MMAP_THRESHOLD_"] = variables["MALLOC_TRIM_THRESHOLD_"] = "4000000000";
  variables["MALLOC_TOP_PAD_"] = "268435456";
  variables["OMP_NUM_THREADS"] = variables["MKL_NUM_THREADS"] = absl::StrCat(settings.threads);
  variables["CXX"] = EnvironmentFolder(tools, "libraries") / "bin" / "x86_64-conda-linux-gnu-g++";
  variables["TORCHINDUCTOR_CACHE_DIR"] = cache.path();
  return variables;
}

std::string RunWith(std::vector<std::string> command, const std::string& workload, const Settings& settings,
                    const Variables& variables) {
  command.insert(command.end(),
                 {workload, "--dtype=" + settings.dtype, "--device=" + ToString(settings.device),
                  absl::StrCat("--threads=", settings.threads), absl::StrCat("--seconds=", settings.seconds)});
  return OutputOf(std::move(command), variables);
}

}  // namespace

TemporaryFolder::TemporaryFolder() : path_(fs::temp_directory_path() / "nnc-bench-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::system_error(errno, std::generic_category(), path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string RunPeer(const Peer& peer, const std::string& workload, const Settings& settings,
                    const TemporaryFolder& cache) {
  const fs::path tools = ToolsFolder();
  std::vector<std::string> command = {"/usr/bin/env", "python3"};
  if (peer.environment != nullptr) command = {EnvironmentFolder(tools, peer.environment) / "bin" / "python"};
  command.push_back(tools / "bench" / peer.script);
  command.insert(command.end(), peer.flags.begin(), peer.flags.end());
  return RunWith(std::move(command), workload, settings, PeerVariables(settings, tools, cache));
}

Contender Nnc(const Settings& settings, bool flush_denormals) {
  std::vector<std::string> command = {ThisProgram(), "bench", "--json", "--mode=" + settings.mode};
  if (flush_denormals) command.emplace_back("--flush-denormals");
  return {"nnc " + settings.mode, [=](const std::string& workload) {
            return ParseMeasurement(RunWith(command, workload, settings, CurrentVariables()));
          }};
}

std::vector<Contender> Peers(const Settings& settings) {
  ToolsFolder();  // Fails before anything has been timed.
  std::vector<Contender> contenders;
  for (const Peer& peer : PeersOn(settings.device)) {
    const auto run = [=, cache = std::make_shared<TemporaryFolder>()](const std::string& workload) {
      return ParseMeasurement(RunPeer(peer, workload, settings, *cache));
    };
    contenders.push_back({peer.name, run});
  }
  return contenders;
}

}  // namespace nnc::bench
