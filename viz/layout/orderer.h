// The order of a group's rows, at once, and cached by structure: twelve equal blocks are ordered once.
//
//   Orderer orderer(FindGraphviz());
//   Draw(sketch, layers, orderer.OrderOf(layers));
//   if (orderer.Poll()) DrawAgain();  // Once a frame.
//
// The first answer is the built-in order. If that has crossings, Graphviz works on another thread, and its order takes
// over if it has fewer. So a Graphviz that is slow, broken or missing costs a few crossings and no time.

#ifndef VIZ_LAYOUT_ORDERER_H_
#define VIZ_LAYOUT_ORDERER_H_

#include <memory>

#include "viz/layout/graphviz.h"
#include "viz/layout/layers.h"

namespace nnc::layout {

class Orderer {
 public:
  struct Counts {
    int ordered = 0;  // Structures that were not in the cache.
    int answered = 0;
    int improved = 0;
    int failed = 0;
  };

  explicit Orderer(Graphviz graphviz = {});
  // Ends Graphviz if it is running.
  ~Orderer();

  // Valid until the next call of either.
  const Order& OrderOf(const Layers& layers);
  // Takes in Graphviz's answers, without waiting. Returns whether any order has changed.
  bool Poll();
  // Poll has not heard of all that Graphviz was asked.
  bool is_busy() const;
  const Counts& counts() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace nnc::layout

#endif  // VIZ_LAYOUT_ORDERER_H_
