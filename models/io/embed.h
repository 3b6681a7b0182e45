// Builds a file into the program. The file must be among the target's additional_compiler_inputs.
//
//   NNC_EMBED(logo, "docs/images/logo.png");
//   const std::span<const std::byte> bytes(&nnc_logo, nnc_logo_size);

#ifndef MODELS_IO_EMBED_H_
#define MODELS_IO_EMBED_H_

#include <cstddef>

// clang-format off
#define NNC_EMBED(symbol, file)                                              \
  asm(".pushsection .rodata.nnc_" #symbol ", \"a\"\n"                        \
      "nnc_" #symbol ": .incbin \"" file "\"\n"                              \
      "1: .balign 8\n"                                                       \
      "nnc_" #symbol "_size: .quad 1b - nnc_" #symbol "\n"                   \
      ".popsection");                                                        \
  extern "C" [[gnu::visibility("hidden")]] const std::byte nnc_##symbol;     \
  extern "C" [[gnu::visibility("hidden")]] const size_t nnc_##symbol##_size
// clang-format on

#endif  // MODELS_IO_EMBED_H_
