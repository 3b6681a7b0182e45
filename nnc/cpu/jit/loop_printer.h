// Prints a whole kernel: the loops of its schedule, its stages and its reductions.

#ifndef NNC_CPU_JIT_LOOP_PRINTER_H_
#define NNC_CPU_JIT_LOOP_PRINTER_H_

#include <string>

#include "llvm-c/Types.h"
#include "nnc/cpu/jit/point_printer.h"

namespace nnc::cpu::jit {

// Adds a CompiledKernel::Function to the module.
void PrintKernel(const Source& source, const std::string& name, LLVMModuleRef module);

}  // namespace nnc::cpu::jit

#endif  // NNC_CPU_JIT_LOOP_PRINTER_H_
