// Records launches as a CUDA graph, with any dependencies among them.
//
//   Capture capture;
//   const Nodes first = capture.Add({}, [&](CUstream stream) { ... });
//   capture.Add(first, [&](CUstream stream) { ... });
//   Graph graph = capture.Finish();

#ifndef NNC_CUDA_DRIVER_CAPTURE_H_
#define NNC_CUDA_DRIVER_CAPTURE_H_

#include <functional>
#include <vector>

#include "nnc/cuda/driver/handles.h"

namespace nnc::cuda {

using Nodes = std::vector<CUgraphNode>;
using Launcher = std::function<void(CUstream)>;

struct Graph {
  // Its nodes name those of the executable.
  Owned<CUgraph> definition;
  Owned<CUgraphExec> executable;
};

// The GPU must be current. Other threads may use it meanwhile.
class Capture {
 public:
  Capture();
  ~Capture();
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  // Returns the nodes with which the launch ends.
  Nodes Add(Nodes after, const Launcher& launch);
  Graph Finish();

 private:
  Owned<CUstream> stream_ = NewStream();
};

// The microseconds that a launch takes within a graph, when it follows itself. Runs it several times.
float TimeLaunch(CUstream stream, const Launcher& launch);

}  // namespace nnc::cuda

#endif  // NNC_CUDA_DRIVER_CAPTURE_H_
