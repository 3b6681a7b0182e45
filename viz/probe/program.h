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
  explicit Program(const ObservedStep& step);
  explicit Program(record::Program described);

  int id() const { return id_; }
  // Roughly, of its memory.
  int64_t bytes() const;
  bool has_plan() const { return plan_.has_value(); }
  bool Matches(const ObservedStep& step) const;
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
  // Null if it has none like the step's.
  std::shared_ptr<Program> Find(const ObservedStep& step);
  std::shared_ptr<Program> Add(const ObservedStep& step);

 private:
  std::vector<std::shared_ptr<Program>> programs_;  // The one used last comes first.
};

}  // namespace nnc::probe

#endif  // VIZ_PROBE_PROGRAM_H_
