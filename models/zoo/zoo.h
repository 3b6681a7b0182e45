// Ready-made models, as configurations and as C++. They infer the input's size, and have ten outputs unless told
// otherwise.
//
//   nnc::Config config = nnc::zoo::Find("mlp", {{"outputs", "3"}});
//   nnc::Module model = nnc::zoo::Mlp({128, 10});

#ifndef MODELS_ZOO_ZOO_H_
#define MODELS_ZOO_ZOO_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "models/config/config.h"
#include "models/layers/module.h"

namespace nnc::zoo {

// The configurations that the nnc program knows by name. Each takes the argument "outputs".
struct Entry {
  std::string_view name;
  std::string_view text;
};
std::span<const Entry> Entries();

// The entry of that name, or else that file.
Config Find(std::string_view name_or_file, const Config::Args& args = {});
// Its model, with the default arguments.
Module Make(std::string_view name_or_file);

// A linear layer of each width, with ReLU between them, for [N, features]. The input's width is not in the list.
Module Mlp(const std::vector<int64_t>& widths);

// Two convolutions with batch norm and pooling, then an MLP, for images [N, C, H, W].
Module Cnn();

// A residual block of each width, for images. A block that is wider than the last shrinks the image by that factor.
Module ResNet(const std::vector<int64_t>& widths);
Module ResNet20();

}  // namespace nnc::zoo

#endif  // MODELS_ZOO_ZOO_H_
