// The probe's own errors are reported and never thrown, because they must not stop training.

#ifndef VIZ_PROBE_WARNING_H_
#define VIZ_PROBE_WARNING_H_

#include <atomic>
#include <cstdio>
#include <exception>

namespace nnc::probe {

// Only a process's first few are printed.
inline void Warn(const char* consequence, const char* cause) {
  static constinit std::atomic<int64_t> count = 0;
  if (count++ < 5) std::fprintf(stderr, "nnc: %s: %s\n", consequence, cause);
}

// Returns whether `work` went well.
template <typename Work>
bool OrWarn(const char* consequence, const Work& work) {
  try {
    work();
    return true;
  } catch (const std::exception& error) {
    Warn(consequence, error.what());
    return false;
  }
}

}  // namespace nnc::probe

#endif  // VIZ_PROBE_WARNING_H_
