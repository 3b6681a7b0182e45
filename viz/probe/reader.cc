#include "viz/probe/reader.h"

#include <algorithm>
#include <utility>

#include "viz/guard/check.h"
#include "viz/guard/evaluate.h"

namespace nnc::probe {

using runtime::Buffer;

Reader::Reader(const ObservedStep& step, bool follows_plan)
    : step_(step), graph_(*step.graph), homes_(graph_.values.size()) {
  if (follows_plan) {
    FindHomesInPlan();
  } else {
    for (int id = 0; id < std::ssize(homes_); ++id) {
      if (!graph_.values[id].is_number() && step.Peek(id).defined()) homes_[id] = {.from = 0, .until = kNever};
    }
  }
  FindWhenComputable();
}

void Reader::FindHomesInPlan() {
  const runtime::Plan& plan = *step_.plan;
  std::vector<Home> spans;
  for (const Buffer& buffer : plan.buffers) {
    const bool is_given = buffer.place == Buffer::Place::kArgument && buffer.value >= 0 && buffer.replaces < 0 &&
                          graph_.values[buffer.value].is_input();
    const int until = buffer.place == Buffer::Place::kArgument ? kNever : buffer.last_step + 2;
    spans.push_back({static_cast<int>(spans.size()), is_given ? 0 : kNever, until});
  }
  for (int kernel = 0; kernel < std::ssize(plan.steps); ++kernel) {
    for (const int buffer : WritesOf(plan.steps[kernel])) {
      spans[buffer].from = kernel + 1;
      // A pass may have dropped a version in between.
      for (int old = plan.buffers[buffer].replaces; old >= 0 && spans[old].until > kernel + 1;
           old = plan.buffers[old].replaces) {
        spans[old].until = kernel + 1;
      }
    }
  }
  for (const Home& span : spans) {
    const Buffer& buffer = plan.buffers[span.buffer];
    const bool is_whole = buffer.place == Buffer::Place::kArena || buffer.place == Buffer::Place::kArgument;
    if (is_whole && buffer.value >= 0 && span.from < std::min(span.until, homes_[buffer.value].from)) {
      homes_[buffer.value] = span;
    }
  }
}

void Reader::FindWhenComputable() {
  for (int id = 0; id < std::ssize(homes_); ++id) {
    const symbolic::Value& value = graph_.values[id];
    if (is_stored(id) || value.is_input()) continue;
    homes_[id].from = 0;
    if (value.is_number()) continue;
    const symbolic::Node& node = graph_.nodes[value.producer];
    // One rank cannot repeat a collective, and repeating the guard's check would raise its alarm.
    if (node.op->lower == nullptr || node.op->name == guard::kCheckName) homes_[id].from = kNever;
    for (const symbolic::Operand& operand : graph_.OperandsOf(node)) {
      homes_[id].from = std::max(homes_[id].from, homes_[operand.value].from);
    }
  }
}

void Reader::Ask(std::span<const Want> wants, Visit visit) {
  visit_ = std::move(visit);
  // What is needed after its memory has gone to another is copied at the last moment, and kept as briefly as can be.
  std::map<int, int> last_late_use;
  const auto use = [&](int value, int moment) {
    if (moment >= homes_[value].until) last_late_use[value] = std::max(last_late_use[value], moment);
  };
  for (const Want& want : wants) {
    if (!can_read(want.value)) continue;
    const int moment = homes_[want.value].from;
    (is_stored(want.value) ? tasks_[moment].stored : tasks_[moment].computed).push_back(want.value);
    if (want.beside < 0 || !is_stored(want.beside)) continue;
    beside_[want.value] = want.beside;
    use(want.beside, moment);
  }
  for (const auto& [moment, tasks] : tasks_) {
    if (tasks.computed.empty()) continue;
    for (const int source : guard::SourcesOf(graph_, tasks.computed, [&](int id) { return is_stored(id); })) {
      use(source, moment);
    }
  }
  for (const auto [value, moment] : last_late_use) {
    tasks_[homes_[value].until - 1].to_copy.push_back(value);
    tasks_[moment].to_release.push_back(value);
  }
}

Tensor Reader::Get(int value, const runtime::Bindings* bindings) const {
  if (!is_stored(value)) return {};
  if (bindings == nullptr) return step_.Peek(value);
  if (const auto copy = copies_.find(value); copy != copies_.end()) return copy->second;
  const symbolic::Value& type = graph_.values[value];
  const Buffer& buffer = step_.plan->buffers[homes_[value].buffer];
  const std::span bytes(static_cast<std::byte*>(AddressOf(buffer, *bindings)), buffer.bytes());
  return BorrowBytes(bytes, {type.layout.count()}, {type.dtype, graph_.device}).AsStrided(type.layout);
}

void Reader::ReadAt(int moment, const runtime::Bindings* bindings) {
  const auto due = tasks_.find(moment);
  if (due == tasks_.end()) return;
  const Tasks& tasks = due->second;
  const auto get = [&](int value) { return Get(value, bindings); };
  const auto visit = [&](int value, const Tensor& tensor) {
    const auto beside = beside_.find(value);
    const bool is_given = is_stored(value) || graph_.values[value].is_number();
    visit_(value, tensor, is_given ? record::Origin::kStored : record::Origin::kRecomputed,
           beside == beside_.end() ? Tensor() : get(beside->second));
  };
  for (const int value : tasks.stored) visit(value, get(value));
  if (!tasks.computed.empty()) guard::Evaluate(graph_, tasks.computed, get, visit);
  for (const int value : tasks.to_release) copies_.erase(value);
  for (const int value : tasks.to_copy) copies_.emplace(value, get(value).Clone());
}

}  // namespace nnc::probe
