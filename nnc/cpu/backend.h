// The CPU back end: kernels become vector code for this machine, and contractions go to oneDNN or to microkernels that
// have beaten it.
//
//   auto executable = cpu::GetBackend().Prepare(plan, {.threads = ThreadCount()});
//   executable->Run(bindings, /*tap=*/nullptr);
//
// A plan runs on the calling thread and on OpenMP threads that belong to it, so several threads can each run plans of
// their own. Inside the caller's own OpenMP region it starts none, and it rests them while the cores are overloaded.
// Results repeat bit for bit for one machine and one PlanOptions::threads. NNC_CPU_ISA=avx2 in the environment keeps
// everything to AVX2.

#ifndef NNC_CPU_BACKEND_H_
#define NNC_CPU_BACKEND_H_

#include "nnc/runtime/backend.h"

namespace nnc::cpu {

runtime::Backend& GetBackend();

}  // namespace nnc::cpu

#endif  // NNC_CPU_BACKEND_H_
