#include "nnc/kernel/stages.h"

#include <algorithm>

namespace nnc::kernel {
namespace {

struct Placement {
  bool varies = false;  // Along the inner axes.
  int ready = 0;        // The first stage that can use it.
};

bool StepsAlongInnerAxes(const Kernel& kernel, const Instruction& instruction) {
  for (size_t axis = 0; axis < instruction.map.strides.size(); ++axis) {
    if (kernel.axes[axis].inner && (instruction.map.strides[axis] != 0 || instruction.op == Op::kStoreAdd)) return true;
  }
  return false;
}

std::vector<Placement> Place(const Kernel& kernel) {
  std::vector<Placement> places;
  for (const Instruction& instruction : kernel.code) {
    Placement place{.varies = StepsAlongInnerAxes(kernel, instruction)};
    for (const Id arg : instruction.args) {
      if (arg != kNone) place = {place.varies || places[arg].varies, std::max(place.ready, places[arg].ready)};
    }
    if (IsReduction(instruction.op)) place = {false, place.ready + 1};
    places.push_back(place);
  }
  return places;
}

// The stage's reductions, the stores if asked for, and all that varies and feeds them.
std::vector<Id> LoopBody(const Kernel& kernel, const std::vector<Placement>& places, int stage, bool with_stores) {
  std::vector<bool> needed(kernel.code.size());
  std::vector<Id> body;
  for (Id id = static_cast<Id>(kernel.code.size()) - 1; id >= 0; --id) {
    const Instruction& instruction = kernel.code[id];
    const bool is_root = IsReduction(instruction.op) ? places[id].ready == stage + 1
                                                     : IsStore(instruction.op) && places[id].varies && with_stores;
    if (!is_root && !needed[id]) continue;
    body.push_back(id);
    for (const Id arg : instruction.args) {
      if (arg != kNone && places[arg].varies) needed[arg] = true;
    }
  }
  std::ranges::reverse(body);
  return body;
}

}  // namespace

std::vector<Stage> Stages(const Kernel& kernel) {
  const std::vector<Placement> places = Place(kernel);
  int loops = 0;
  for (const Placement& place : places) loops = std::max(loops, place.ready + (place.varies ? 1 : 0));

  std::vector<Stage> stages(loops + 1);
  for (Id id = 0; id < static_cast<Id>(kernel.code.size()); ++id) {
    const Op op = kernel.code[id].op;
    if (!places[id].varies && !IsReduction(op)) stages[IsStore(op) ? loops : places[id].ready].once.push_back(id);
  }
  for (int stage = 0; stage < loops; ++stage) stages[stage].loop = LoopBody(kernel, places, stage, stage == loops - 1);

  const auto is_not_store = [&](Id id) { return !IsStore(kernel.code[id].op); };
  for (Stage& stage : stages) {
    std::ranges::stable_partition(stage.once, is_not_store);
    std::ranges::stable_partition(stage.loop, is_not_store);
  }
  return stages;
}

}  // namespace nnc::kernel
