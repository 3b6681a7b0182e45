#include "viz/analysis/store.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"

namespace nnc::analysis {
namespace {

using record::Entry;
using record::Progress;
using record::Record;

constexpr int64_t kProgramBudget = 192 << 20;
constexpr int64_t kDecodedBudget = 96 << 20;
constexpr std::array<int64_t, kTracks.size()> kTrackBudgets = {24 << 20, 96 << 20, 24 << 20, 48 << 20};
constexpr size_t kMaxLiveSteps = 1 << 19;
constexpr size_t kMaxCurveSteps = 1 << 17;
constexpr size_t kMaxFailures = 100;
constexpr std::array kKindOfTrack = {record::KindOf<record::Timeline>(), record::KindOf<record::Samples>(),
                                     record::KindOf<record::Health>(), record::KindOf<record::Elements>()};

template <typename T>
int64_t BytesOf(const std::vector<T>& items) {
  return items.size() * sizeof(T);
}

int64_t BytesOf(const std::vector<record::Kernel>& kernels) {
  int64_t bytes = kernels.size() * (sizeof(record::Kernel) + 128);
  for (const record::Kernel& kernel : kernels) bytes += BytesOf(kernel.links) + BytesOf(kernel.body);
  return bytes;
}

struct Footprint {
  // With its index.
  int64_t operator()(const record::Program& program) const {
    const int64_t graph = (program.graph.ops.size() + program.graph.values.size()) * 500;
    return graph + (program.plan ? BytesOf(program.plan->kernels) + BytesOf(program.plan->buffers) : 0);
  }
  int64_t operator()(const record::Explanation& explanation) const {
    int64_t bytes = BytesOf(explanation.refusals);
    for (const auto& stage : explanation.stages) bytes += BytesOf(stage.kernels) + BytesOf(stage.buffers);
    for (const std::string& listing : explanation.listings) bytes += listing.size();
    return bytes;
  }
  int64_t operator()(const record::Samples& samples) const {
    int64_t bytes = BytesOf(samples.samples);
    for (const record::Sample& sample : samples.samples) bytes += BytesOf(sample.histogram);
    return bytes;
  }
  int64_t operator()(const record::GeneratedSource& source) const { return source.text.size(); }
  int64_t operator()(const record::Timeline& timeline) const { return BytesOf(timeline.spans); }
  int64_t operator()(const record::Health& health) const {
    return BytesOf(health.parameters) + BytesOf(health.activations);
  }
  int64_t operator()(const record::Elements& elements) const { return elements.bytes.size(); }
  int64_t operator()(const auto& /*small*/) const { return 0; }
};

std::string RewindWarning(int64_t step) {
  return absl::StrCat("the step numbers went back to ", step, ", and the steps after that are the later ones");
}

// Lets go of those that were used longest ago, but never of the last two.
template <typename T>
class Cache {
 public:
  explicit Cache(int64_t budget) : budget_(budget) {}

  T* Find(int64_t key) {
    const auto found = slots_.find(key);
    if (found == slots_.end()) return nullptr;
    auto use = by_use_.extract(found->second.last_use);
    found->second.last_use = use.key() = ++clock_;
    by_use_.insert(std::move(use));
    return &found->second.item;
  }

  // Makes it if it is missing, and counts more bytes for it.
  T& Grow(int64_t key, int64_t bytes) {
    if (Find(key) == nullptr) {
      slots_[key].last_use = ++clock_;
      by_use_.emplace(clock_, key);
    }
    slots_[key].bytes += bytes;
    for (bytes_ += bytes; bytes_ > budget_ && slots_.size() > 2; by_use_.erase(by_use_.begin())) {
      bytes_ -= slots_.extract(by_use_.begin()->second).mapped().bytes;
    }
    return slots_[key].item;
  }

 private:
  struct Slot {
    T item;
    int64_t bytes = 0;
    int64_t last_use = 0;
  };

  std::map<int64_t, Slot> slots_;
  std::map<int64_t, int64_t> by_use_;
  int64_t budget_;
  int64_t bytes_ = 0;
  int64_t clock_ = 0;
};

struct KnownProgram {
  std::shared_ptr<const Index> index;
  std::shared_ptr<const record::Explanation> explanation;
  std::map<int, std::shared_ptr<const record::GeneratedSource>> sources;
};

class MemoryStore final : public GrowingStore {
 public:
  void Add(Arrival arrival) override {
    ++facts().revision;
    Record& record = arrival.record;
    // A program that is still named is still needed.
    if (const std::optional<int> id = record::ProgramOf(record)) programs_.Find(*id);
    if (arrival.index != nullptr) {
      const int id = arrival.index->program().id;
      if (IndexOf(id) == nullptr) programs_.Grow(id, arrival.bytes).index = std::move(arrival.index);
      if (!facts().first_program) facts().first_program = id;
    } else if (auto* info = std::get_if<record::RunInfo>(&record)) {
      facts().info = std::move(*info);
    } else if (const auto* status = std::get_if<record::Status>(&record)) {
      facts().status = *status;
    } else if (const auto* progress = std::get_if<Progress>(&record)) {
      AddProgress(*progress);
    } else if (auto* explanation = std::get_if<record::Explanation>(&record)) {
      auto& kept = programs_.Grow(explanation->program, arrival.bytes).explanation;
      kept = std::make_shared<record::Explanation>(std::move(*explanation));
    } else if (auto* source = std::get_if<record::GeneratedSource>(&record)) {
      auto& kept = programs_.Grow(source->program, arrival.bytes).sources[source->kernel];
      kept = std::make_shared<record::GeneratedSource>(std::move(*source));
    } else if (auto* problem = std::get_if<record::Problem>(&record)) {
      if (facts().failures.size() < kMaxFailures) facts().failures.push_back(std::move(*problem));
    } else if (const auto* kind = std::ranges::find(kKindOfTrack, record.index()); kind != kKindOfTrack.end()) {
      AddToTrack(static_cast<int>(kind - kKindOfTrack.begin()), std::move(arrival));
    }
  }

  const Entries& entries(Track track) override { return shelves_[static_cast<int>(track)].entries; }
  std::shared_ptr<const Record> Read(Track /*track*/, const Entry& entry) override {
    const std::shared_ptr<const Arrival>& kept = records_.at(entry.offset);
    return {kept, &kept->record};
  }
  std::shared_ptr<const Index> IndexOf(int program) override {
    const KnownProgram* known = programs_.Find(program);
    return known == nullptr ? nullptr : known->index;
  }
  std::shared_ptr<const record::Explanation> ExplanationOf(int program) override {
    const KnownProgram* known = programs_.Find(program);
    return known == nullptr ? nullptr : known->explanation;
  }
  std::shared_ptr<const record::GeneratedSource> SourceOf(int program, int kernel) override {
    const KnownProgram* known = programs_.Find(program);
    return known == nullptr || !known->sources.contains(kernel) ? nullptr : known->sources.at(kernel);
  }
  std::optional<Progress> ProgressAt(int64_t step) override {
    const auto after = std::ranges::upper_bound(curve_, step, {}, &Progress::step);
    return after == curve_.begin() ? std::nullopt : std::optional(after[-1]);
  }
  std::optional<Progress> ProgressAfter(int64_t step) override {
    const auto after = std::ranges::upper_bound(curve_, step, {}, &Progress::step);
    return after == curve_.end() ? std::nullopt : std::optional(*after);
  }
  const std::deque<Progress>& curve() override { return curve_; }

 private:
  // An entry's offset is its key in `records_`.
  struct Shelf {
    Entries entries;
    int64_t bytes = 0;
  };

  void Forget(Shelf& shelf, const Entry& entry) { shelf.bytes -= records_.extract(entry.offset).mapped()->bytes; }

  void Rewind(int64_t step) {
    // Calls of inference that come before training have numbers of their own.
    if (curve_.back().loss) facts().warning = RewindWarning(step);
    while (!curve_.empty() && curve_.back().step > step) curve_.pop_back();
    for (Shelf& shelf : shelves_) {
      for (; !shelf.entries.empty() && shelf.entries.back().key > step; shelf.entries.pop_back()) {
        Forget(shelf, shelf.entries.back());
      }
    }
    for (int64_t& revision : facts().track_revisions) ++revision;
    facts().finite_through = -1;
  }

  void AddProgress(const Progress& progress) {
    if (!curve_.empty() && progress.step < curve_.back().step) Rewind(progress.step);
    curve_.push_back(progress);
    if (curve_.size() < kMaxLiveSteps) return;
    // Of each four older steps, those with the lowest and the highest loss stay. One that is not finite is highest.
    const auto height = [](const Progress& step) {
      return std::isfinite(step.loss.value_or(0)) ? step.loss : INFINITY;
    };
    auto kept = curve_.begin();
    const auto half = curve_.begin() + (kMaxLiveSteps / 2);
    for (auto four = curve_.begin(); four != half; four += 4) {
      const auto low = std::ranges::min_element(four, four + 4, {}, height);
      const auto high = std::ranges::max_element(four, four + 4, {}, height);
      *kept++ = *std::min(low, high);
      if (low != high) *kept++ = *std::max(low, high);
    }
    curve_.erase(kept, half);
  }

  void AddToTrack(int track, Arrival arrival) {
    const auto step_of = [](const auto& record) -> int64_t {
      if constexpr (requires { record.step; }) return record.step;
      return 0;
    };
    const Entry entry = {std::visit(step_of, arrival.record), facts().revision};
    Shelf& shelf = shelves_[track];
    shelf.entries.insert(std::ranges::upper_bound(shelf.entries, entry.key, {}, &Entry::key), entry);
    shelf.bytes += arrival.bytes;
    records_.emplace(entry.offset, std::make_shared<Arrival>(std::move(arrival)));
    ++facts().track_revisions[track];
    while (shelf.bytes > kTrackBudgets[track] && shelf.entries.size() > 1) Thin(shelf);
  }

  // Drops every other step of the older half, or else the oldest record.
  void Thin(Shelf& shelf) {
    const int64_t recent = shelf.entries[shelf.entries.size() / 2].key;
    int64_t step = shelf.entries.front().key;
    bool drops = false;
    const size_t dropped = std::erase_if(shelf.entries, [&](const Entry& entry) {
      if (std::exchange(step, entry.key) != entry.key) drops = !drops && entry.key < recent;
      if (drops) Forget(shelf, entry);
      return drops;
    });
    if (dropped > 0) return;
    Forget(shelf, shelf.entries.front());
    shelf.entries.pop_front();
  }

  Cache<KnownProgram> programs_{kProgramBudget};
  std::deque<Progress> curve_;
  std::array<Shelf, kTracks.size()> shelves_;
  std::map<int64_t, std::shared_ptr<const Arrival>> records_;
};

class FileStore final : public Store {
 public:
  explicit FileStore(const std::filesystem::path& path) : file_(path) {
    facts().info = file_.info();
    if (const Entries& all = file_.entries<record::Status>(); !all.empty()) {
      facts().status = file_.Read<record::Status>(all.back());
    }
    for (const Entry& entry : file_.entries<record::Problem>()) {
      if (facts().failures.size() < kMaxFailures) facts().failures.push_back(file_.Read<record::Problem>(entry));
    }
    if (const Entries& all = file_.entries<record::Program>(); !all.empty()) {
      facts().first_program = static_cast<int>(all.front().key);
    }
    for (const Entry& entry : file_.entries<record::Explanation>()) explanations_[entry.key] = entry;
    FindRewinds();
    progress_ = InOrder(file_.entries<Progress>());
    for (size_t track = 0; track < kTracks.size(); ++track) {
      tracks_[track] = InOrder(file_.EntriesOfKind(kKindOfTrack[track]));
    }
    if (!file_.is_complete()) facts().warning = "the recording is unfinished, and ends at its last whole record";
  }

  const Entries& entries(Track track) override { return *tracks_[static_cast<int>(track)]; }

  std::shared_ptr<const Record> Read(Track track, const Entry& entry) override {
    return Decoded(kKindOfTrack[static_cast<int>(track)], entry);
  }

  std::shared_ptr<const Index> IndexOf(int program) override {
    if (const KnownProgram* known = programs_.Find(program)) return known->index;
    const Entries& all = file_.entries<record::Program>();
    const auto entry = std::ranges::find(all, program, &Entry::key);
    if (entry == all.end()) return nullptr;
    std::optional<Record> record = TryRead(record::KindOf<record::Program>(), *entry);
    if (!record) return programs_.Grow(program, 0).index;
    const Arrival arrival(*std::move(record));
    return programs_.Grow(program, arrival.bytes).index = arrival.index;
  }

  std::shared_ptr<const record::Explanation> ExplanationOf(int program) override {
    if (!explanations_.contains(program) || IndexOf(program) == nullptr) return nullptr;
    if (const auto& known = programs_.Find(program)->explanation) return known;
    std::optional<Record> record = TryRead(record::KindOf<record::Explanation>(), explanations_.at(program));
    if (!record) {
      explanations_.erase(program);
      return nullptr;
    }
    const auto explanation = std::make_shared<record::Explanation>(std::get<record::Explanation>(*std::move(record)));
    return programs_.Grow(program, Footprint()(*explanation)).explanation = explanation;
  }

  std::shared_ptr<const record::GeneratedSource> SourceOf(int program, int kernel) override {
    for (const Entry& entry : file_.entries<record::GeneratedSource>()) {
      if (entry.key != program) continue;
      const std::shared_ptr<const Record> record = Decoded(record::KindOf<record::GeneratedSource>(), entry);
      const auto* source = std::get_if<record::GeneratedSource>(record.get());
      if (source != nullptr && source->kernel == kernel) return {record, source};
    }
    return nullptr;
  }

  std::optional<Progress> ProgressAt(int64_t step) override {
    const auto after = std::ranges::upper_bound(*progress_, step, {}, &Entry::key);
    return after == progress_->begin() ? std::nullopt : ReadProgress(after[-1]);
  }
  std::optional<Progress> ProgressAfter(int64_t step) override {
    const auto after = std::ranges::upper_bound(*progress_, step, {}, &Entry::key);
    return after == progress_->end() ? std::nullopt : ReadProgress(*after);
  }

  const std::deque<Progress>& curve() override {
    if (curve_) return *curve_;
    curve_.emplace();
    const size_t count = std::min(progress_->size(), kMaxCurveSteps);
    for (size_t i = 0; i < count; ++i) {
      const size_t position = i == 0 ? 0 : i * (progress_->size() - 1) / (count - 1);
      if (const std::optional<Progress> progress = ReadProgress((*progress_)[position])) curve_->push_back(*progress);
    }
    return *curve_;
  }

 private:
  // Leaves, for each place where the steps go back, the lowest step that they go back to from there on.
  void FindRewinds() {
    int64_t step = 0;
    for (const Entry& entry : file_.entries<Progress>()) {
      if (entry.key < std::exchange(step, entry.key)) rewinds_.push_back(entry);
    }
    if (rewinds_.empty()) return;
    facts().warning = RewindWarning(rewinds_.back().key);
    for (size_t i = rewinds_.size() - 1; i > 0; --i)
      rewinds_[i - 1].key = std::min(rewinds_[i - 1].key, rewinds_[i].key);
  }

  const Entries* InOrder(const Entries& all) {
    if (rewinds_.empty() && std::ranges::is_sorted(all, {}, &Entry::key)) return &all;
    Entries& kept = reordered_.emplace_back();
    for (const Entry& entry : all) {
      const auto rewind = std::ranges::upper_bound(rewinds_, entry.offset, {}, &Entry::offset);
      if (rewind == rewinds_.end() || entry.key <= rewind->key) kept.push_back(entry);
    }
    std::ranges::sort(kept, {}, [](const Entry& entry) { return std::pair(entry.key, entry.offset); });
    return &kept;
  }

  std::optional<Record> TryRead(int kind, const Entry& entry) {
    try {
      return file_.ReadOfKind(kind, entry);
    } catch (const Error& error) {
      if (!std::exchange(facts().damaged, true)) facts().warning = error.cause();
      return std::nullopt;
    }
  }

  std::optional<Progress> ReadProgress(const Entry& entry) {
    const std::optional<Record> record = TryRead(record::KindOf<Progress>(), entry);
    return record ? std::optional(std::get<Progress>(*record)) : std::nullopt;
  }

  std::shared_ptr<const Record> Decoded(int kind, const Entry& entry) {
    if (const auto* known = decoded_.Find(entry.offset)) return *known;
    std::optional<Record> record = TryRead(kind, entry);
    if (!record) return decoded_.Grow(entry.offset, sizeof(Arrival));
    const auto arrival = std::make_shared<const Arrival>(*std::move(record));
    return decoded_.Grow(entry.offset, arrival->bytes) = {arrival, &arrival->record};
  }

  record::Recording file_;
  std::vector<Entry> rewinds_;
  std::deque<Entries> reordered_;
  const Entries* progress_ = nullptr;
  std::array<const Entries*, kTracks.size()> tracks_ = {};
  std::map<int64_t, Entry> explanations_;
  std::optional<std::deque<Progress>> curve_;
  Cache<KnownProgram> programs_{kProgramBudget};
  Cache<std::shared_ptr<const Record>> decoded_{kDecodedBudget};
};

}  // namespace

Arrival::Arrival(Record arrived)
    : record(std::move(arrived)), bytes(sizeof(Arrival) + std::visit(Footprint(), record)) {
  if (auto* program = std::get_if<record::Program>(&record)) index = std::make_shared<Index>(std::move(*program));
  if (auto* samples = std::get_if<record::Samples>(&record)) {
    std::ranges::sort(samples->samples, {}, &record::Sample::value);
  }
}

std::unique_ptr<GrowingStore> StoreInMemory() { return std::make_unique<MemoryStore>(); }
std::unique_ptr<Store> StoreOfFile(const std::filesystem::path& path) { return std::make_unique<FileStore>(path); }

}  // namespace nnc::analysis
