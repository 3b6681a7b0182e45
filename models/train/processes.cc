#include "models/train/processes.h"

#include <algorithm>
#include <array>
#include <vector>

#include "models/io/json.h"
#include "nnc/distributed/communicator.h"
#include "nnc/dynamic/basic_ops.h"

namespace nnc::internal {

bool IsFirst(const Communicator* processes) { return processes == nullptr || processes->rank() == 0; }

std::string FromFirst(Communicator* processes, const std::string& text) {
  if (processes == nullptr) return text;
  std::array<double, 1> size = {IsFirst(processes) ? static_cast<double>(text.size()) : 0};
  SumOver(processes, size);
  std::vector<uint8_t> bytes(text.begin(), text.end());
  bytes.resize(static_cast<size_t>(size[0]));
  const Tensor sent = FromData(bytes, {std::ssize(bytes)}, processes->device());
  processes->Broadcast(sent, 0);
  bytes = sent.ToVector<uint8_t>();
  return {bytes.begin(), bytes.end()};
}

TensorMap FromFirst(Communicator* processes, const TensorMap& tensors) {
  if (processes == nullptr) return tensors;
  Json::Object types;
  for (const auto& [name, tensor] : tensors) {
    types.emplace_back(name, Json::Array{static_cast<int>(tensor.dtype()), Json::ArrayOf(tensor.shape())});
  }
  const Json first_types = Json::Parse(FromFirst(processes, Json(types).Dump()), "the first process");
  TensorMap received;
  for (const auto& [name, type] : first_types.members()) {
    Dims shape;
    for (const Json& size : type.items()[1].items()) shape.push_back(size.AsInt());
    const Tensor tensor = Zeros(shape, {static_cast<DType>(type.items()[0].AsInt()), processes->device()});
    if (IsFirst(processes)) tensor.CopyFrom(tensors.at(name));
    processes->Broadcast(tensor, 0);
    received.emplace(name, tensor);
  }
  return received;
}

void SumOver(Communicator* processes, std::span<double> numbers) {
  if (processes == nullptr) return;
  const Tensor sums = FromData(numbers, {std::ssize(numbers)}, processes->device());
  processes->AllReduce(sums);
  std::ranges::copy(sums.ToVector<double>(), numbers.begin());
}

}  // namespace nnc::internal
