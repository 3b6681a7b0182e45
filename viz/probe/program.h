// The probe's copies of the graphs and plans that it has seen.

#ifndef VIZ_PROBE_PROGRAM_H_
#define VIZ_PROBE_PROGRAM_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "nnc/dynamic/observer.h"
#include "viz/record/encoding.h"

namespace nnc::probe {

// Copying a step is all that the training thread must do. Any thread may ask for the rest, which is made on first use.
class Program {
 public:
  // `earlier`, if any, matches the step. Numbers that differ from its own are marked as varying.
  explicit Program(const ObservedStep& step, const Program* earlier = nullptr);
  explicit Program(record::Program described);

  int id() const { return id_; }
  // Roughly, of its memory.
  int64_t bytes() const;
  bool has_plan() const { return plan_.has_value(); }
  bool Matches(const ObservedStep& step) const;
  // Whether a step that it matches has other numbers where it shows constants.
  bool IsOutdatedBy(const ObservedStep& step) const;
  // Whether a compiled function still has its plan.
  bool is_compiled_in() const { return !original_plan_.expired(); }

  const record::Program& described() const;
  // record::kNone if there is none.
  int ValueAt(const std::string& path) const;

  // These need a plan, and take as long as a compilation.
  record::Explanation Explain() const;
  record::GeneratedSource SourceOf(int kernel) const;

  // The server's thread alone uses these.
  std::shared_ptr<const record::Frame> frame;
  std::shared_ptr<const record::Frame> explanation;

 private:
  int id_;
  symbolic::Graph graph_;
  StepNotes notes_;
  std::vector<int> constants_;
  std::vector<int> changed_constants_;
  std::optional<runtime::Plan> plan_;
  std::weak_ptr<const runtime::Plan> original_plan_;
  runtime::PlanOptions options_;

  mutable std::mutex mutex_;
  mutable std::optional<record::Program> described_;
  mutable std::unordered_map<std::string, int> values_by_path_;
};

// Keeps the programs whose plans are in use, and the last few others.
class LivePrograms {
 public:
  // Also whether it is new.
  std::pair<std::shared_ptr<Program>, bool> FindOrAdd(const ObservedStep& step);

 private:
  void RetireOldest();

  std::vector<std::shared_ptr<Program>> programs_;  // The one used last comes first.
};

}  // namespace nnc::probe

#endif  // VIZ_PROBE_PROGRAM_H_
