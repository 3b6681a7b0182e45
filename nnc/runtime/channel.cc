#include "nnc/runtime/channel.h"

#include "nnc/core/inline_vector.h"

namespace nnc::runtime {

void Communicate(const Plan& plan, const Collective& step, const Bindings& bindings) {
  if (step.phase == Collective::Phase::kWait) return step.channel->Wait();
  InlineVector<Segment, kMaxSegments> bucket;
  for (const int index : step.buffers) {
    const Buffer& buffer = plan.buffers[index];
    bucket.push_back({static_cast<std::byte*>(AddressOf(buffer, bindings)), buffer.dtype, ElementCount(buffer.shape)});
  }
  step.channel->Start(step.call, bucket);
}

void AbortCollectives(const Plan& plan, const std::exception_ptr& cause) {
  for (const Step& step : plan.steps) {
    if (const auto* collective = std::get_if<Collective>(&step.work)) collective->channel->Abort(cause);
  }
}

}  // namespace nnc::runtime
