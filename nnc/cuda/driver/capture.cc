#include "nnc/cuda/driver/capture.h"

#include <utility>

namespace nnc::cuda {

Capture::Capture() { NNC_CUDA(cuStreamBeginCapture, stream_.get(), CU_STREAM_CAPTURE_MODE_RELAXED); }

Capture::~Capture() {
  CUgraph abandoned = nullptr;
  if (stream_ != nullptr) NNC_CUDA_FUNCTION(cuStreamEndCapture)(stream_.get(), &abandoned);
  const Owned<CUgraph> owned(abandoned);
}

Nodes Capture::Add(Nodes after, const Launcher& launch) {
  NNC_CUDA(cuStreamUpdateCaptureDependencies, stream_.get(), after.empty() ? nullptr : after.data(), nullptr,
           after.size(), CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  launch(stream_.get());
  CUstreamCaptureStatus state{};
  const CUgraphNode* last = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  NNC_CUDA(cuStreamGetCaptureInfo, stream_.get(), &state, nullptr, nullptr, &last, &edges, &count);
  return {last, last + count};
}

Graph Capture::Finish() {
  const Owned<CUstream> stream = std::move(stream_);
  CUgraph definition = nullptr;
  NNC_CUDA(cuStreamEndCapture, stream.get(), &definition);
  Graph graph{Owned<CUgraph>(definition)};
  CUgraphExec executable = nullptr;
  NNC_CUDA(cuGraphInstantiate, &executable, definition, 0);
  graph.executable.reset(executable);
  return graph;
}

float TimeLaunch(CUstream stream, const Launcher& launch) {
  constexpr int kRepeats = 8;
  launch(stream);
  Capture capture;
  Nodes last;
  for (int i = 0; i < kRepeats; ++i) last = capture.Add(last, launch);
  const Graph graph = capture.Finish();
  const Owned<CUevent> start = NewEvent(CU_EVENT_DEFAULT);
  const Owned<CUevent> end = NewEvent(CU_EVENT_DEFAULT);
  for (CUevent event : {start.get(), end.get()}) {
    NNC_CUDA(cuGraphLaunch, graph.executable.get(), stream);
    NNC_CUDA(cuEventRecord, event, stream);
  }
  NNC_CUDA(cuEventSynchronize, end.get());
  float milliseconds = 0;
  NNC_CUDA(cuEventElapsedTime, &milliseconds, start.get(), end.get());
  return milliseconds * 1000 / kRepeats;
}

}  // namespace nnc::cuda
