#include "viz/probe/backlog.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

namespace nnc::probe {
namespace {

// What a queued frame takes beside its bytes.
constexpr int64_t kEntryOverhead = 160;

constexpr size_t kMaxProgress = 8192;
constexpr size_t kMaxHealth = 256;
// Of parameters and activations, over all the health that is kept.
constexpr size_t kMaxHealthFigures = 1 << 17;
constexpr size_t kMaxProblems = 4;

void ForgetRetired(std::map<int, std::weak_ptr<Program>>& programs) {
  std::erase_if(programs, [](const auto& entry) { return entry.second.expired(); });
}

// At `limit`, keeps the first record of each group in each gap, and widens the gaps until half are gone.
template <typename Series, typename T, typename GroupOf>
void AddThinly(Series& series, const T& added, size_t limit, GroupOf group_of) {
  std::vector<T>& records = series.records;
  if (!records.empty() && added.step < records.back().step) series = {};
  for (; records.size() >= limit; series.gap *= 2) {
    std::set<std::pair<int, int64_t>> seen;
    std::erase_if(records, [&](const T& old) { return !seen.emplace(group_of(old), old.step / series.gap).second; });
    if (series.gap > added.step) records.resize(std::min(records.size(), limit / 2));
    if (records.size() <= limit * 3 / 4) break;
  }
  records.push_back(added);
}

}  // namespace

bool Acquaintance::Meet(const std::shared_ptr<Program>& program) {
  if (!programs_.try_emplace(program->id(), program).second) return false;
  ForgetRetired(programs_);
  return true;
}

int64_t Outbox::Entry::bytes() const { return std::ssize(frame->bytes) + kEntryOverhead; }

void Outbox::Append(Entry entry) {
  bytes_ += entry.bytes();
  entries_.push_back(std::move(entry));
}

void Outbox::Introduce(const std::shared_ptr<Program>& program) {
  if (!acquaintance_.Meet(program)) return;
  Append({program->frame, Rank::kProgram, program->id()});
  if (program->explanation) Append({program->explanation, Rank::kExplanation, program->id()});
}

void Outbox::Push(std::shared_ptr<const record::Frame> frame, Rank rank, const std::shared_ptr<Program>& program) {
  if (program) Introduce(program);
  Append({std::move(frame), rank, program ? program->id() : record::kNone});
}

std::shared_ptr<const record::Frame> Outbox::Pop() {
  bytes_ -= entries_.front().bytes();
  std::shared_ptr<const record::Frame> frame = std::move(entries_.front().frame);
  entries_.pop_front();
  return frame;
}

int64_t Outbox::Trim(int64_t limit) {
  if (bytes_ <= limit) return 0;
  std::map<int, size_t> program_at;
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (entries_[i].rank == Rank::kProgram) program_at[entries_[i].program] = i;
  }
  // With room to spare, so that the next record does not bring all this about again.
  int64_t room = limit / 4 * 3;
  std::vector<bool> stays(entries_.size());
  bool has_state = false;
  for (const Rank rank : {Rank::kState, Rank::kProgress, Rank::kExplanation, Rank::kSample, Rank::kProgram}) {
    for (size_t i = entries_.size(); i-- > 0;) {
      if (entries_[i].rank != rank || stays[i]) continue;
      const auto program = program_at.find(entries_[i].program);
      const size_t needed = program == program_at.end() || stays[program->second] ? i : program->second;
      const int64_t bytes = entries_[i].bytes() + (needed == i ? 0 : entries_[needed].bytes());
      const bool is_latest_state = rank == Rank::kState && !std::exchange(has_state, true);
      if (bytes > room && !is_latest_state) continue;
      room -= bytes;
      stays[i] = stays[needed] = true;
    }
  }

  std::deque<Entry> all = std::exchange(entries_, {});
  bytes_ = 0;
  for (size_t i = 0; i < all.size(); ++i) {
    if (stays[i]) {
      Append(std::move(all[i]));
    } else if (all[i].rank == Rank::kProgram) {
      acquaintance_.Forget(all[i].program);
    }
  }
  return std::ssize(all) - std::ssize(entries_);
}

void History::Add(const std::shared_ptr<Program>& program) {
  ForgetRetired(programs_);
  programs_.try_emplace(program->id(), program);
  std::erase_if(health_.records, [&](const record::Health& health) { return !programs_.contains(health.program); });
}

void History::Add(const record::Record& record, const std::shared_ptr<Program>& program) {
  if (const auto* progress = std::get_if<record::Progress>(&record)) {
    AddThinly(progress_, *progress, kMaxProgress, [](const record::Progress& /*any*/) { return 0; });
  } else if (const auto* health = std::get_if<record::Health>(&record)) {
    const size_t fitting = kMaxHealthFigures / (1 + health->parameters.size() + health->activations.size());
    AddThinly(health_, *health, std::clamp<size_t>(fitting, 4, kMaxHealth),
              [](const record::Health& old) { return old.program; });
  } else if (std::holds_alternative<record::Problem>(record)) {
    // The first is the one that matters most.
    if (problems_.size() == kMaxProblems) problems_.erase(problems_.begin() + 1);
    problems_.push_back({record, program});
  }
}

void History::Restart() {
  programs_.clear();
  progress_ = {};
  health_ = {};
}

std::shared_ptr<Program> History::Find(int program) const {
  const auto found = programs_.find(program);
  return found == programs_.end() ? nullptr : found->second.lock();
}

std::vector<std::shared_ptr<Program>> History::Programs() const {
  std::vector<std::shared_ptr<Program>> programs;
  for (const std::weak_ptr<Program>& program : std::views::values(programs_)) programs.push_back(program.lock());
  std::erase(programs, nullptr);
  return programs;
}

std::vector<History::Item> History::Items() const {
  std::vector<Item> items;
  const std::vector<std::shared_ptr<Program>> programs = Programs();
  for (record::Progress progress : progress_.records) {
    if (programs.empty()) break;
    // A loss still belongs on the curve when its program has gone.
    std::shared_ptr<Program> program = Find(progress.program);
    if (!program) program = programs.front();
    progress.program = program->id();
    items.push_back({progress, std::move(program)});
  }
  for (const record::Health& health : health_.records) {
    if (std::shared_ptr<Program> program = Find(health.program)) items.push_back({health, std::move(program)});
  }
  items.insert(items.end(), problems_.begin(), problems_.end());
  return items;
}

}  // namespace nnc::probe
