#include "nnc/cuda/emulator/link.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "nnc/core/number.h"

namespace nnc::cuda {
namespace {

using Kind = runtime::CollectiveCall::Kind;

struct Launched {
  runtime::CollectiveCall call;
  runtime::Segment segment;
};
// By rank.
using Queues = std::vector<std::deque<Launched>>;

std::mutex mutex;
std::map<Link::Id, Queues> groups;

void RunFirst(Queues& queues) {
  const auto [call, model] = queues[0].front();
  for (int64_t offset = 0; offset < model.bytes(); offset += SizeOf(model.dtype)) {
    const auto element = [&](int rank) { return queues[rank].front().segment.data + offset; };
    Number sum = 0;
    for (int rank = 0; rank < std::ssize(queues); ++rank) {
      if (call.kind == Kind::kBroadcast && rank != call.root) continue;
      const Number term = Number::Load(model.dtype, element(rank));
      sum = IsFloat(model.dtype) ? Number(sum.AsDouble() + term.AsDouble()) : Number(sum.AsInt() + term.AsInt());
    }
    for (int rank = 0; rank < std::ssize(queues); ++rank) {
      if (call.kind != Kind::kReduce || rank == call.root) sum.To(model.dtype).Store(element(rank));
    }
  }
  for (std::deque<Launched>& queue : queues) queue.pop_front();
}

class EmulatedLink final : public Link {
 public:
  EmulatedLink(Queues& queues, int rank) : queues_(queues), rank_(rank) {}

  ~EmulatedLink() override {
    const std::scoped_lock lock(mutex);
    queues_[rank_].clear();
  }

  // Never at the first asking, so that a caller who does not wait is caught.
  bool IsReady() override { return ++askings_ > 1; }

  void Launch(const runtime::CollectiveCall& call, std::span<const runtime::Segment> bucket) override {
    NNC_CHECK(std::exchange(askings_, 0) > 1);
    const std::scoped_lock lock(mutex);
    for (const runtime::Segment& segment : bucket) queues_[rank_].push_back({call, segment});
  }

  bool IsDone() override {
    NNC_CHECK(askings_ > 1);
    const std::scoped_lock lock(mutex);
    while (std::ranges::none_of(queues_, &std::deque<Launched>::empty)) RunFirst(queues_);
    return queues_[rank_].empty();
  }

 private:
  Queues& queues_;
  int rank_;
  int64_t askings_ = 0;
};

}  // namespace

Link::Id NewEmulatedLinkId() {
  const std::scoped_lock lock(mutex);
  const size_t number = groups.size();
  Link::Id id{};
  std::memcpy(id.data(), &number, sizeof(number));
  return groups.try_emplace(id).first->first;
}

std::unique_ptr<Link> ConnectEmulated(const Link::Id& id, int rank, int size) {
  const std::scoped_lock lock(mutex);
  Queues& queues = groups.at(id);
  queues.resize(size);
  return std::make_unique<EmulatedLink>(queues, rank);
}

}  // namespace nnc::cuda
