// What the processes of a run tell one another, besides gradients. A null communicator stands for a process alone.

#ifndef MODELS_TRAIN_PROCESSES_H_
#define MODELS_TRAIN_PROCESSES_H_

#include <span>
#include <string>

#include "models/io/tensor_map.h"

namespace nnc {

class Communicator;

namespace internal {

// The first process alone reads and writes a run's files, so the others need not see its disk.
bool IsFirst(const Communicator* processes);
std::string FromFirst(Communicator* processes, const std::string& text);
TensorMap FromFirst(Communicator* processes, const TensorMap& tensors);

void SumOver(Communicator* processes, std::span<double> numbers);

}  // namespace internal
}  // namespace nnc

#endif  // MODELS_TRAIN_PROCESSES_H_
