// Keeps compiled code between processes, in $NNC_CACHE_DIR, or else in nnc/cuda under the user's cache folder.

#ifndef NNC_CUDA_PLANNING_DISK_CACHE_H_
#define NNC_CUDA_PLANNING_DISK_CACHE_H_

#include <functional>
#include <string>
#include <string_view>

namespace nnc::cuda {

// What `make` gave for this key, now or earlier. A damaged entry or an unusable folder only costs the time to make it.
std::string CachedOnDisk(std::string_view key, const std::function<std::string()>& make);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_PLANNING_DISK_CACHE_H_
