// Turns kernels into vector code for this machine.
//
//   const std::vector<CompiledKernel> compiled = CompileKernels(kernels, {.specialize = true, .threads = 2});
//   kernel::Fault fault;
//   compiled[0].Run(buffers, 0, compiled[0].tasks(), &fault);
//
// Code is cached for the whole process by the structure of its kernel. Everything here is thread-safe.

#ifndef NNC_CPU_JIT_JIT_H_
#define NNC_CPU_JIT_JIT_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "nnc/kernel/kernel.h"

namespace nnc::cpu {

// Cheap to copy. It keeps its code alive, and does not refer to the kernel that it was made from.
class CompiledKernel {
 public:
  using Function = void(void* const* buffers, const int64_t* arguments, int64_t begin, int64_t end,
                        kernel::Fault* fault);

  CompiledKernel() = default;
  CompiledKernel(std::shared_ptr<const void> code, Function* function, std::vector<int64_t> arguments, int64_t tasks)
      : code_(std::move(code)), function_(function), arguments_(std::move(arguments)), tasks_(tasks) {}

  // At least 1. Tasks are independent, about equal in size, often tiny, and in the order of memory: give each thread
  // one run of them. Results do not depend on how they are shared out.
  int64_t tasks() const { return tasks_; }

  // Runs tasks [begin, end) and allocates nothing. `buffers` is in the order of kernel::BuffersOf. A failed index check
  // is written to `fault`, unless that already holds one; give each thread its own.
  void Run(void* const* buffers, int64_t begin, int64_t end, kernel::Fault* fault) const {
    if (begin < end) function_(buffers, arguments_.data(), begin, end, fault);
  }

 private:
  std::shared_ptr<const void> code_;
  Function* function_ = nullptr;
  std::vector<int64_t> arguments_;
  int64_t tasks_ = 0;
};

struct JitOptions {
  // Whether sizes and strides become part of the code. If not, kernels that differ only in them share it, except
  // that large ones choose among a few arrangements of their loops and fix extents and strides of up to 4.
  bool specialize = true;
  // How many threads may compile at once. It has no effect on the code.
  int threads = 1;
};

// One result for each kernel. Pass all of a plan's kernels at once: they compile faster together.
// NNC_CPU_ISA=avx2 in the environment restricts the code to AVX2; any other value is an Error.
std::vector<CompiledKernel> CompileKernels(std::span<const kernel::Kernel* const> kernels, const JitOptions& options);

// For people: the LLVM IR from which CompileKernels makes the kernel's code.
std::string PrintIr(const kernel::Kernel& kernel, const JitOptions& options);

// How many kernels this process has generated code for, not counting those found in the cache.
int64_t CompilationCount();

}  // namespace nnc::cpu

#endif  // NNC_CPU_JIT_JIT_H_
