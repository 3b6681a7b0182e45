// Ready-made models. They classify into ten classes unless told otherwise, and infer the input's size.
//
//   nnc::Module model = nnc::zoo::Mlp({128, 10});

#ifndef MODELS_ZOO_ZOO_H_
#define MODELS_ZOO_ZOO_H_

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "models/layers/module.h"

namespace nnc::zoo {

// A linear layer of each width, with ReLU between them, for [N, features]. The input's width is not in the list.
Module Mlp(const std::vector<int64_t>& widths);

// Two convolutions with batch norm and pooling, then an MLP, for images [N, C, H, W].
Module Cnn();

// A residual block of each width, for images. A block that is wider than the last shrinks the image by that factor.
Module ResNet(const std::vector<int64_t>& widths);
Module ResNet20();

// The image classifiers that the nnc program knows by name.
struct Entry {
  std::string_view name;
  Module (*make)();
};
std::span<const Entry> Entries();
// Fails if there is no such entry.
Module Make(std::string_view name, Location where = Location::current());

}  // namespace nnc::zoo

#endif  // MODELS_ZOO_ZOO_H_
