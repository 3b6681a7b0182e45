// Saving and loading tensors by name, in the safetensors format that PyTorch reads and writes too.
//
//   nnc::Save(model.State(), "model.safetensors");
//   model.LoadState(nnc::Load("model.safetensors"));
//
// docs/formats.md has the limits, which are checked before any tensor is allocated.

#ifndef MODELS_IO_SAFETENSORS_H_
#define MODELS_IO_SAFETENSORS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "models/io/tensor_map.h"

namespace nnc {

using Metadata = std::map<std::string, std::string>;

// Atomic: if it fails or is killed, a file that was at `path` is still whole. Adds a checksum of the tensors, their
// names and types, and the metadata. Names and metadata must be UTF-8.
void Save(const TensorMap& tensors, const std::string& path, const Metadata& metadata = {},
          Location where = Location::current());

// Verifies the checksum if the file has one. A dtype that nnc lacks, such as I16, becomes one that holds its values.
TensorMap Load(const std::string& path, Device device = DefaultDevice(), Location where = Location::current());

struct TensorFile {
  TensorMap tensors;
  Metadata metadata;  // As it was given to Save.
};
// In one read, so both are of the same file even while another program replaces it.
TensorFile LoadWithMetadata(const std::string& path, Device device = DefaultDevice(),
                            Location where = Location::current());

// Reads and verifies the header alone.
Metadata LoadMetadata(const std::string& path, Location where = Location::current());

struct FileSummary {
  struct Entry {
    std::string name;
    std::string dtype;  // As the file has it: "F32".
    Dims shape;
    int64_t bytes = 0;
  };

  std::vector<Entry> entries;  // By name.
  Metadata metadata;
  bool has_checksum = false;
};
// Verifies the whole file, without keeping its data.
FileSummary InspectFile(const std::string& path, Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_IO_SAFETENSORS_H_
