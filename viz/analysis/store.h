// Where a Run's records are kept: in memory, or in a file that is read as it is needed. Private to this package.

#ifndef VIZ_ANALYSIS_STORE_H_
#define VIZ_ANALYSIS_STORE_H_

#include <array>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "viz/analysis/run.h"
#include "viz/record/recording.h"

namespace nnc::analysis {

using Track = Run::Track;
inline constexpr std::array kTracks = {Track::kTimeline, Track::kSamples, Track::kHealth, Track::kElements};

// Ascending by step.
using Entries = std::deque<record::Entry>;

// A record that is ready to be kept. Making one of a large Program takes a while.
struct Arrival {
  explicit Arrival(record::Record arrived);

  record::Record record;
  std::shared_ptr<const Index> index;  // A Program has moved here.
  int64_t bytes = 0;                   // Roughly.
};

// What is small enough to have at hand.
struct Facts {
  record::RunInfo info;
  record::Status status;
  std::vector<record::Problem> failures;
  std::optional<int> first_program;
  std::string warning;
  bool damaged = false;
  int64_t finite_through = -1;  // No loss up to this step needs another look.
  int64_t revision = 0;
  std::array<int64_t, kTracks.size()> track_revisions = {};
};

// Whatever is missing or damaged is null.
class Store {
 public:
  virtual ~Store() = default;

  Facts& facts() { return facts_; }

  virtual const Entries& entries(Track track) = 0;
  // Samples ascend by value.
  virtual std::shared_ptr<const record::Record> Read(Track track, const record::Entry& entry) = 0;
  virtual std::shared_ptr<const Index> IndexOf(int program) = 0;
  virtual std::shared_ptr<const record::Explanation> ExplanationOf(int program) = 0;
  virtual std::shared_ptr<const record::GeneratedSource> SourceOf(int program, int kernel) = 0;
  virtual std::optional<record::Progress> ProgressAt(int64_t step) = 0;
  virtual std::optional<record::Progress> ProgressAfter(int64_t step) = 0;
  // Every step's, or of a long run a selection. Ascending.
  virtual const std::deque<record::Progress>& curve() = 0;

 private:
  Facts facts_;
};

// One that is given its records, and keeps at most about 400 MB of them.
class GrowingStore : public Store {
 public:
  virtual void Add(Arrival arrival) = 0;
};

std::unique_ptr<GrowingStore> StoreInMemory();
std::unique_ptr<Store> StoreOfFile(const std::filesystem::path& path);

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_STORE_H_
