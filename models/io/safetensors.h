// Saving and loading tensors by name, in the safetensors format that PyTorch reads and writes too.
//
//   nnc::Save(model.State(), "model.safetensors");
//   model.LoadState(nnc::Load("model.safetensors"));

#ifndef MODELS_IO_SAFETENSORS_H_
#define MODELS_IO_SAFETENSORS_H_

#include <map>
#include <string>

#include "models/io/tensor_map.h"

namespace nnc {

using Metadata = std::map<std::string, std::string>;

// Atomic: if it fails, a file that was at `path` is still whole. Names and metadata must be UTF-8.
void Save(const TensorMap& tensors, const std::string& path, const Metadata& metadata = {},
          Location where = Location::current());

// The sizes in the header are checked against the file's before any tensor is allocated, so a file that is cut off or
// has bytes to spare is an error. The header may take up to 100 MB.
TensorMap Load(const std::string& path, Device device = DefaultDevice(), Location where = Location::current());
Metadata LoadMetadata(const std::string& path, Location where = Location::current());

}  // namespace nnc

#endif  // MODELS_IO_SAFETENSORS_H_
