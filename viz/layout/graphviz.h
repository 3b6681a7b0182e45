// Has Graphviz order a group's rows, the hard part of a layered layout.
//
//   if (const auto order = AskGraphviz(FindGraphviz(), layers, {})) Draw(sketch, layers, *order);
//
// It runs as a child process, without a shell, and is told numbers alone: no name from a model ever reaches it.

#ifndef VIZ_LAYOUT_GRAPHVIZ_H_
#define VIZ_LAYOUT_GRAPHVIZ_H_

#include <chrono>
#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "viz/layout/layers.h"

namespace nnc::layout {

struct Graphviz {
  std::filesystem::path program;  // Empty for none.
  std::chrono::milliseconds limit{2000};
};

// `dot` on the PATH, or else the one among the libraries that nnc was built with.
Graphviz FindGraphviz();

// Nothing if it is missing, fails, takes too long or is stopped. By then it has been killed, with all that it started.
std::optional<Order> AskGraphviz(const Graphviz& graphviz, const Layers& layers, const std::stop_token& stop);

// Its input.
std::string ToDot(const Layers& layers);
// From its output in the format "plain". Nothing unless that is whole, and gives each vertex one finite position.
std::optional<Order> ReadOrder(std::string_view plain, const Layers& layers);

}  // namespace nnc::layout

#endif  // VIZ_LAYOUT_GRAPHVIZ_H_
