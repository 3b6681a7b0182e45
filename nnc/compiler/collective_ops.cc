#include "nnc/compiler/collective_ops.h"

#include <array>
#include <map>
#include <mutex>
#include <utility>

#include "absl/base/no_destructor.h"

namespace nnc::compiler {
namespace {

using Kind = runtime::CollectiveCall::Kind;

template <Kind kKind>
constexpr command::OpDef Define() {
  return {
      .name = Name(kKind),
      .infer =
          [](command::Inference& in) { in.AddResult(in.operand(0).dtype, TravelLayout(kKind, in.operand(0).layout)); },
      .attribute_names = "channel root tensors bytes fingerprint closes_bucket"};
}

constexpr std::array kOps = {Define<Kind::kAllReduce>(), Define<Kind::kReduce>(), Define<Kind::kBroadcast>()};

struct Registry {
  static Registry& Get() {
    static absl::NoDestructor<Registry> registry;
    return *registry;
  }

  std::mutex mutex;
  std::map<int64_t, std::weak_ptr<runtime::Channel>> channels;
  int64_t next = 0;
};

}  // namespace

std::optional<CollectiveNode> CollectiveNode::From(const command::OpDef& op, const command::Attributes& attributes) {
  for (size_t kind = 0; kind < kOps.size(); ++kind) {
    if (&op != &kOps[kind]) continue;
    return CollectiveNode{
        attributes[0],
        {static_cast<Kind>(kind), static_cast<int>(attributes[1]), attributes[2], attributes[3], attributes[4]},
        attributes[5] != 0};
  }
  return std::nullopt;
}

const command::OpDef& CollectiveNode::op() const { return kOps[static_cast<int>(call.kind)]; }

command::Attributes CollectiveNode::attributes() const {
  return {channel, call.root, call.tensors, call.bytes, call.fingerprint, closes_bucket};
}

Layout TravelLayout(Kind kind, const Layout& layout) {
  return kind == Kind::kBroadcast ? Layout::Contiguous(layout.shape) : Layout::Dense(layout.shape, layout.order());
}

int64_t RegisterChannel(std::weak_ptr<runtime::Channel> channel) {
  Registry& registry = Registry::Get();
  const std::scoped_lock lock(registry.mutex);
  std::erase_if(registry.channels, [](const auto& entry) { return entry.second.expired(); });
  registry.channels[registry.next] = std::move(channel);
  return registry.next++;
}

std::shared_ptr<runtime::Channel> FindChannel(int64_t number) {
  Registry& registry = Registry::Get();
  const std::scoped_lock lock(registry.mutex);
  std::shared_ptr<runtime::Channel> channel = registry.channels[number].lock();
  if (channel == nullptr) Fail("a compiled function or graph uses a communicator that no longer exists");
  return channel;
}

}  // namespace nnc::compiler
