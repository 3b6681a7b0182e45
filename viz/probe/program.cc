#include "viz/probe/program.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "nnc/core/threads.h"
#include "nnc/dynamic/backends.h"
#include "viz/record/describe.h"

namespace nnc::probe {
namespace {

constexpr int kMaxRetiredPrograms = 8;

int NewId() {
  static constinit std::atomic<int> next = 0;
  return next++;
}

}  // namespace

Program::Program(const ObservedStep& step, const Program* earlier)
    : id_(NewId()),
      graph_(*step.graph),
      notes_(*step.notes),
      original_plan_(step.plan),
      options_{.threads = ThreadCount()} {
  for (int id = 0; id < std::ssize(graph_.values); ++id) {
    if (graph_.values[id].kind != symbolic::Value::Kind::kConstant) continue;
    const bool stays = earlier == nullptr || (std::ranges::binary_search(earlier->constants_, id) &&
                                              earlier->graph_.values[id].number == graph_.values[id].number);
    (stays ? constants_ : changed_constants_).push_back(id);
  }
  if (step.plan == nullptr) return;
  // A copy, so that no communicator outlives its owner for the probe's sake.
  for (runtime::Step& kernel : plan_.emplace(*step.plan).steps) {
    if (auto* collective = std::get_if<runtime::Collective>(&kernel.work)) collective->channel = nullptr;
  }
}

Program::Program(record::Program described) : id_(NewId()), described_(std::move(described)) { described_->id = id_; }

int64_t Program::bytes() const {
  return std::ssize(graph_.nodes) * sizeof(symbolic::Node) + std::ssize(graph_.values) * sizeof(symbolic::Value) +
         std::ssize(graph_.operands) * sizeof(symbolic::Operand);
}

bool Program::Matches(const ObservedStep& step) const {
  if (step.plan == nullptr) return !has_plan() && SameStructure(graph_, *step.graph);
  return !original_plan_.owner_before(step.plan) && !step.plan.owner_before(original_plan_);
}

bool Program::IsOutdatedBy(const ObservedStep& step) const {
  return std::ranges::any_of(constants_,
                             [&](int id) { return graph_.values[id].number != step.graph->values[id].number; });
}

const record::Program& Program::described() const {
  const std::scoped_lock lock(mutex_);
  if (described_) return *described_;
  described_.emplace(record::Describe(graph_, &notes_, plan_ ? &*plan_ : nullptr)).id = id_;
  for (const int id : changed_constants_) described_->graph.values[id].kind = record::Value::Kind::kVaryingNumber;
  return *described_;
}

int Program::ValueAt(const std::string& path) const {
  const record::Graph& graph = described().graph;
  const std::scoped_lock lock(mutex_);
  if (values_by_path_.empty()) {
    record::Paths paths(graph);
    for (int id = 0; id < std::ssize(paths.values); ++id) values_by_path_.emplace(std::move(paths.values[id]), id);
  }
  const auto found = values_by_path_.find(path);
  return found == values_by_path_.end() ? record::kNone : found->second;
}

record::Explanation Program::Explain() const {
  record::Explanation made = record::Explain(graph_, *plan_, BackendOf(graph_.device), options_);
  made.program = id_;
  return made;
}

record::GeneratedSource Program::SourceOf(int kernel) const {
  if (kernel >= std::ssize(plan_->steps)) Fail("a viewer asked for a kernel that the plan does not have");
  return {id_, kernel, BackendOf(graph_.device).GeneratedSource(*plan_, kernel, options_)};
}

std::pair<std::shared_ptr<Program>, bool> LivePrograms::FindOrAdd(const ObservedStep& step) {
  const auto found = std::ranges::find_if(programs_, [&](const auto& program) { return program->Matches(step); });
  if (found == programs_.end()) {
    programs_.insert(programs_.begin(), std::make_shared<Program>(step));
    RetireOldest();
    return {programs_.front(), true};
  }
  std::rotate(programs_.begin(), found, found + 1);
  std::shared_ptr<Program>& program = programs_.front();
  const bool is_outdated = program->IsOutdatedBy(step);
  if (is_outdated) program = std::make_shared<Program>(step, program.get());
  return {program, is_outdated};
}

void LivePrograms::RetireOldest() {
  int retired = 0;
  for (std::shared_ptr<Program>& program : programs_) {
    if (!program->is_compiled_in() && ++retired > kMaxRetiredPrograms) program = nullptr;
  }
  std::erase(programs_, nullptr);
}

}  // namespace nnc::probe
