// The header of a safetensors file, and the checksums in it. Private to this package.

#ifndef MODELS_IO_SAFETENSORS_HEADER_H_
#define MODELS_IO_SAFETENSORS_HEADER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "models/io/file.h"
#include "models/io/safetensors.h"

namespace nnc::io {

// An element type of the format, and the dtype that nnc reads it as.
struct StoredType {
  static const StoredType& Of(DType dtype);

  std::string_view name;
  int size;
  DType dtype;
  // Null if the bytes are the dtype's own.
  Number (*widen)(const std::byte*) = nullptr;
};

struct Header {
  struct Entry {
    int64_t bytes() const { return ElementCount(shape) * type->size; }

    std::string name;
    const StoredType* type;
    Dims shape;
    int64_t begin = 0;  // From the start of the data.
    uint32_t crc = 0;   // Of its data. For the reader or the writer to fill in.
  };

  // Checks it against its own checksum and the file's size.
  static Header Read(const InputFile& file, const std::string& path);
  // With its size in front. The entries' CRCs do not change how long it is.
  std::string Format() const;
  // Fails if the file has a checksum of the data that the entries' CRCs do not give.
  void VerifyData(const std::string& path) const;

  std::vector<Entry> entries;  // By name.
  Metadata metadata;
  int64_t data_offset = 0;  // In the file.
  std::optional<std::string> data_checksum;
};

}  // namespace nnc::io

#endif  // MODELS_IO_SAFETENSORS_HEADER_H_
