#include "nnc/core/threads.h"

#include <sched.h>

#include "absl/strings/str_cat.h"
#include "nnc/core/error.h"

namespace nnc {
namespace {

constinit thread_local int chosen_count = 0;

int UsableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

}  // namespace

int ThreadCount() {
  static const int usable = UsableCores();
  return chosen_count > 0 ? chosen_count : usable;
}

void SetThreadCount(int count) {
  if (count < 1 || count > kMaxThreads) {
    Fail(absl::StrCat("the thread count must be from 1 to ", kMaxThreads, ", not ", count));
  }
  chosen_count = count;
}

}  // namespace nnc
