// Prints a kernel as CUDA C.
//
//   const Source source = Print(kernel, target, {.commits = true});
//   Launch(Compile(Prelude() + source.text), source.blocks, source.threads, WordsOf(source.parameters));

#ifndef NNC_CUDA_CODEGEN_PRINTER_H_
#define NNC_CUDA_CODEGEN_PRINTER_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "nnc/cuda/codegen/schedule.h"
#include "nnc/kernel/kernel.h"

namespace nnc::cuda {

inline constexpr char kKernelName[] = "Kernel";

// A kernel takes one struct of 8-byte words.
struct Parameter {
  enum class Kind : uint8_t {
    kAddress,    // Of the buffer `value`.
    kNumber,     // The contents of the buffer `value`, as Number::bits().
    kConstant,   // `value` itself.
    kFaultFlag,  // The address of a FaultFlag.
    kFaultSite,  // What to report, other than 0, if the instruction `value` fails.
  };

  Kind kind = Kind::kConstant;
  int64_t value = 0;
};

struct Source {
  // The start of the text, with a struct Parameters and a function Run(parameters, block). Empty if it has no such
  // part.
  std::string_view body() const { return std::string_view(text).substr(0, body_size); }

  // Kernels with equal text can share their machine code.
  std::string text;
  std::vector<Parameter> parameters;
  int64_t blocks = 1;
  int threads = 1;
  int shared_bytes = 0;  // Beyond what the text declares.
  int static_shared_bytes = 0;
  size_t body_size = 0;
};

struct PrintOptions {
  // It stores nothing while the fault flag is raised.
  bool commits = false;
  // The buffers that are numbers on the host.
  std::vector<int> numbers;
};

Source Print(const kernel::Kernel& kernel, const Target& target, const PrintOptions& options);

// The kernel that calls a body.
std::string EntryPoint(int threads);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_CODEGEN_PRINTER_H_
