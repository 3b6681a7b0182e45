// How many threads the CPU back end uses for the calling thread's work.

#ifndef NNC_CORE_THREADS_H_
#define NNC_CORE_THREADS_H_

namespace nnc {

inline constexpr int kMaxThreads = 1024;

// By default, the number of cores that the process may use.
int ThreadCount();

// Applies to the calling thread only, so threads that each train a model can share out the cores.
void SetThreadCount(int count);

}  // namespace nnc

#endif  // NNC_CORE_THREADS_H_
