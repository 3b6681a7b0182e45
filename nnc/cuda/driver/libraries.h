// Calls into NVIDIA's libraries. Each is found and loaded when it is first called, so a missing one is an Error and
// troubles only those who need it.
//
//   NNC_CUDA(cuStreamSynchronize, stream);                      // Fails unless it succeeds.
//   CUresult status = NNC_CUDA_FUNCTION(cuStreamQuery)(stream);

#ifndef NNC_CUDA_DRIVER_LIBRARIES_H_
#define NNC_CUDA_DRIVER_LIBRARIES_H_

#include <string>
#include <string_view>

namespace nnc::cuda {

// Looks on the loader's path, in toolkits and in the Python environments on the PATH. The driver has no `purpose`.
void* OpenLibrary(const std::string& name, std::string_view purpose);

// The name's prefix tells the library.
void* FindFunction(const char* name);

// Its text comes from the library that `function` belongs to.
[[noreturn]] void FailCall(const char* function, int status);

}  // namespace nnc::cuda

#define NNC_CUDA_QUOTE(name) #name
// The headers turn some names into those of later versions, hence the two steps.
#define NNC_CUDA_FUNCTION(function)                                                                               \
  ([] {                                                                                                           \
    static const auto kAddress = reinterpret_cast<decltype(&(function))>(FindFunction(NNC_CUDA_QUOTE(function))); \
    return kAddress;                                                                                              \
  }())

#define NNC_CUDA(function, ...)                                                                   \
  do {                                                                                            \
    if (const int status = NNC_CUDA_FUNCTION(function)(__VA_ARGS__)) FailCall(#function, status); \
  } while (false)

#endif  // NNC_CUDA_DRIVER_LIBRARIES_H_
