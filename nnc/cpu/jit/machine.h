// LLVM's code generator and linker for this machine. Any number of threads may use them at once.

#ifndef NNC_CPU_JIT_MACHINE_H_
#define NNC_CPU_JIT_MACHINE_H_

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "llvm-c/Types.h"
#include "nnc/cpu/jit/schedule.h"

namespace nnc::cpu::jit {

// Fails if NNC_CPU_ISA asks for something unknown, or that the machine lacks.
VectorUnit HostVectorUnit();

struct MachineCode {
  std::shared_ptr<const void> owner;  // The code is freed with its last copy.
  std::vector<void*> functions;
};

// Compiles `count` functions together. `print` adds the i-th to the module under the given name.
MachineCode Generate(int count, absl::FunctionRef<void(int i, const std::string& name, LLVMModuleRef module)> print);

// What `print` adds to a module, as text.
std::string ModuleText(absl::FunctionRef<void(LLVMModuleRef module)> print);

}  // namespace nnc::cpu::jit

#endif  // NNC_CPU_JIT_MACHINE_H_
