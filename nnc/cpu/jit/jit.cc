#include "nnc/cpu/jit/jit.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <string>

#include "absl/base/no_destructor.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "nnc/cpu/jit/loop_printer.h"
#include "nnc/cpu/jit/machine.h"

namespace nnc::cpu {
namespace {

constinit std::atomic<int64_t> compilation_count = 0;

struct Code {
  std::shared_ptr<const void> owner;
  CompiledKernel::Function* function = nullptr;
};

// Keeps what has been used lately, in two generations.
class CodeCache {
 public:
  static CodeCache& Get() {
    static absl::NoDestructor<CodeCache> cache;
    return *cache;
  }

  Code Find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = young_.find(key); found != young_.end()) return found->second;
    auto node = old_.extract(key);
    return node ? young_.insert(std::move(node)).position->second : Code();
  }

  void Add(const std::string& key, Code code) {
    const std::scoped_lock lock(mutex_);
    if (young_.size() >= kGenerationSize) old_ = std::exchange(young_, {});
    young_[key] = std::move(code);
  }

 private:
  static constexpr size_t kGenerationSize = 2048;

  std::mutex mutex_;
  absl::flat_hash_map<std::string, Code> young_;
  absl::flat_hash_map<std::string, Code> old_;
};

struct Job {
  jit::Source source;
  std::string key;
  Code code;
};

void CompileTogether(std::span<Job* const> jobs) {
  const jit::MachineCode code = jit::Generate(
      static_cast<int>(jobs.size()),
      [&](int i, const std::string& name, LLVMModuleRef module) { jit::PrintKernel(jobs[i]->source, name, module); });
  for (size_t i = 0; i < jobs.size(); ++i) {
    jobs[i]->code = {code.owner, reinterpret_cast<CompiledKernel::Function*>(code.functions[i])};
    CodeCache::Get().Add(jobs[i]->key, jobs[i]->code);
  }
  compilation_count += std::ssize(jobs);
}

void CompileInParallel(std::span<Job* const> jobs, int threads) {
  // Enough to spread a module's fixed cost, and few enough to keep LLVM's memory small and the threads evenly busy.
  constexpr size_t kBatch = 4;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t first = next.fetch_add(kBatch); first < jobs.size(); first = next.fetch_add(kBatch)) {
      CompileTogether(jobs.subspan(first, std::min(kBatch, jobs.size() - first)));
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < threads && i * kBatch < jobs.size(); ++i)
    helpers.push_back(std::async(std::launch::async, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace

std::vector<CompiledKernel> CompileKernels(std::span<const kernel::Kernel* const> kernels, const JitOptions& options) {
  std::vector<Job> jobs;
  jobs.reserve(kernels.size());
  absl::flat_hash_map<std::string_view, const Job*> first_with_key;
  std::vector<Job*> missing;
  for (const kernel::Kernel* kernel : kernels) {
    Job& job = jobs.emplace_back(jit::Arrange(*kernel, options.specialize, jit::HostVectorUnit()));
    job.key = absl::StrCat(ToString(job.source.schedule), job.source.signature.key());
    if (!first_with_key.emplace(job.key, &job).second) continue;
    job.code = CodeCache::Get().Find(job.key);
    if (job.code.function == nullptr) missing.push_back(&job);
  }
  CompileInParallel(missing, options.threads);

  std::vector<CompiledKernel> compiled;
  compiled.reserve(jobs.size());
  for (const Job& job : jobs) {
    const Code& code = first_with_key.at(job.key)->code;
    compiled.emplace_back(code.owner, code.function, job.source.signature.arguments(),
                          jit::TaskCount(job.source.kernel, job.source.schedule));
  }
  return compiled;
}

std::string PrintIr(const kernel::Kernel& kernel, const JitOptions& options) {
  const jit::Source source = jit::Arrange(kernel, options.specialize, jit::HostVectorUnit());
  return jit::ModuleText([&](LLVMModuleRef module) { jit::PrintKernel(source, "kernel", module); });
}

int64_t CompilationCount() { return compilation_count; }

}  // namespace nnc::cpu
