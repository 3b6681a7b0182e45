#include "viz/analysis/run.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>
#include <variant>

#include "viz/analysis/feed.h"
#include "viz/analysis/store.h"

namespace nnc::analysis {
namespace {

using record::Entry;
using record::Progress;
using record::Samples;
using Curve = std::deque<Progress>;

// How far a search for one value looks back: in records, and in their samples and their programs' ops.
constexpr int kLookBackRecords = 400;
constexpr int64_t kLookBackItems = 400'000;
constexpr size_t kMaxAnswers = 4096;
constexpr size_t kMaxPlots = 16;
constexpr size_t kRecentSteps = 1000;

Entries::const_iterator After(const Entries& entries, int64_t step) {
  return std::ranges::upper_bound(entries, step, {}, &Entry::key);
}

// Whether steps are missing before position `i`. Where a curve has been thinned, only far more than usual count.
bool HasGapBefore(const Curve& curve, size_t i) {
  constexpr size_t kAround = 16;
  const int64_t jump = curve[i].step - curve[i - 1].step;
  if (jump <= 1) return false;
  const size_t first = i - 1 - std::min(i - 1, kAround);
  const size_t last = std::min(curve.size() - 1, i + kAround);
  const auto spacing = [&](size_t a, size_t b) {
    return a == b ? 1 : static_cast<double>(curve[b].step - curve[a].step) / (b - a);
  };
  const double usual = std::max(spacing(first, i - 1), spacing(i, last));
  return usual < 1.25 || jump > usual * kAround;
}

size_t PositionAfter(const Curve& curve, int64_t step) {
  return std::ranges::upper_bound(curve, step, {}, &Progress::step) - curve.begin();
}

Series Plot(const Curve& curve, bool of_loss, int max_points, int64_t first_step, int64_t last_step) {
  struct Point {
    size_t position;
    double value;
  };
  const size_t points = std::max(max_points, 2);
  const size_t begin = first_step <= 0 ? 0 : PositionAfter(curve, first_step - 1);
  const size_t end = std::max(begin, PositionAfter(curve, last_step));
  const size_t stretch = end - begin <= points ? 1 : (2 * (end - begin) / points) + 1;
  Series series;
  const auto add = [&](double step, double value) {
    series.steps.push_back(step);
    series.values.push_back(value);
  };
  for (size_t first = begin; first < end; first += stretch) {
    std::optional<Point> low;
    std::optional<Point> high;
    std::optional<double> gap;
    for (size_t i = first; i < std::min(first + stretch, end); ++i) {
      const std::optional<double> value = of_loss ? curve[i].loss : curve[i].seconds;
      if (!gap && i > begin && HasGapBefore(curve, i)) gap = curve[i].step - 0.5;
      if (!gap && value && !std::isfinite(*value)) gap = curve[i].step;
      if (!value || !std::isfinite(*value)) continue;
      if (!low || *value < low->value) low = {i, *value};
      if (!high || *value > high->value) high = {i, *value};
    }
    const auto add_point = [&](const Point& point) {
      const double step = curve[point.position].step;
      if (gap && *gap <= step) add(*std::exchange(gap, std::nullopt), NAN);
      add(step, point.value);
    };
    if (low && high->position < low->position) std::swap(low, high);
    if (low) add_point(*low);
    if (low && high->position != low->position) add_point(*high);
    if (gap) add(*gap, NAN);
  }
  return series;
}

}  // namespace

class Run::Impl {
 public:
  // What has been worked out since the last news.
  struct Answers {
    std::map<std::tuple<std::string, int64_t, int, bool>, std::vector<SampleOfStep>> samples;
    std::map<std::tuple<bool, int, int64_t, int64_t>, Series> plots;
    std::shared_ptr<const Samples> merged;
  };

  template <typename T>
  std::shared_ptr<const T> Read(Track track, const Entry& entry) {
    const std::shared_ptr<const record::Record> record = store->Read(track, entry);
    return {record, std::get_if<T>(record.get())};
  }

  template <typename T>
  std::shared_ptr<const T> Latest(Track track, int64_t step) {
    const Entries& entries = store->entries(track);
    const auto after = After(entries, step);
    return after == entries.begin() ? nullptr : Read<T>(track, after[-1]);
  }

  // Calls `visit(record, value)` for the records of programs that have the path, the latest first, until it returns
  // true.
  template <typename T, typename Visit>
  void LookBack(Track track, std::string_view path, int64_t step, Visit visit) {
    const Entries& entries = store->entries(track);
    std::map<int, int> value_in;
    int64_t items = 0;
    auto entry = After(entries, step);
    for (int count = 0; count < kLookBackRecords && items < kLookBackItems && entry != entries.begin(); ++count) {
      const std::shared_ptr<const T> record = Read<T>(track, *--entry);
      if (record == nullptr) continue;
      const auto [known, is_new] = value_in.emplace(record->program, kNone);
      if (const std::shared_ptr<const Index> index = is_new ? store->IndexOf(record->program) : nullptr) {
        known->second = index->Find(Item::Kind::kValue, path).id;
        if (value_in.size() > 1) items += std::ssize(index->graph().ops);
      }
      if constexpr (std::is_same_v<T, Samples>) {
        items += std::ssize(record->samples);
      } else {
        items += std::ssize(record->bytes) / sizeof(record::Sample);
      }
      if (known->second != kNone && visit(record, known->second)) return;
    }
  }

  // The latest first.
  const std::vector<SampleOfStep>& FindSamples(std::string_view path, int64_t step, int count, bool with_histogram) {
    if (answers.samples.size() > kMaxAnswers) answers.samples.clear();
    const auto [answer, is_new] = answers.samples.try_emplace({std::string(path), step, count, with_histogram});
    std::vector<SampleOfStep>& found = answer->second;
    if (!is_new || count <= 0) return found;
    LookBack<Samples>(Track::kSamples, path, step, [&](const auto& samples, int value) {
      const bool is_same_step = !found.empty() && found.back().step == samples->step;
      if (!is_same_step && std::ssize(found) == count) return true;
      const auto sample = std::ranges::lower_bound(samples->samples, value, {}, &record::Sample::value);
      if (sample == samples->samples.end() || sample->value != value) return false;
      if (with_histogram && sample->histogram.empty()) return false;
      if (!is_same_step) found.push_back({samples->step, *sample});
      if (found.back().sample.histogram.empty()) found.back().sample.histogram = sample->histogram;
      return false;
    });
    return found;
  }

  Series Plotted(bool of_loss, int max_points, int64_t first, int64_t last) {
    if (answers.plots.size() > kMaxPlots) answers.plots.clear();
    const auto [answer, is_new] = answers.plots.try_emplace({of_loss, max_points, first, last});
    if (is_new) answer->second = Plot(store->curve(), of_loss, max_points, first, last);
    return answer->second;
  }

  // The lowest and the highest.
  std::optional<std::pair<int64_t, int64_t>> Steps() {
    std::optional<std::pair<int64_t, int64_t>> range;
    const auto cover = [&](int64_t step) {
      range = range ? std::pair(std::min(range->first, step), std::max(range->second, step)) : std::pair(step, step);
    };
    for (const std::optional<Progress>& end : {store->ProgressAfter(-1), store->ProgressAt(kLatest)}) {
      if (end) cover(end->step);
    }
    for (const Track track : kTracks) {
      if (store->entries(track).empty()) continue;
      cover(store->entries(track).front().key);
      cover(store->entries(track).back().key);
    }
    for (const record::Problem& failure : store->facts().failures) cover(failure.step);
    return range;
  }

  void End(const std::string& error) {
    feed.reset();
    Facts& facts = store->facts();
    ++facts.revision;
    facts.damaged = !error.empty();
    using State = record::Status::State;
    if (facts.damaged) {
      facts.warning = error;
    } else if (facts.status.state == State::kRunning || facts.status.state == State::kPaused) {
      facts.warning = "the trainer went away without finishing";
    }
  }

  Kind kind = Kind::kRecording;
  std::filesystem::path path;
  std::unique_ptr<Store> store;
  GrowingStore* growing = nullptr;  // The same.
  std::unique_ptr<Feed> feed;
  Answers answers;
};

Run::Run(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Run::~Run() = default;

std::unique_ptr<Run> Run::Open(const std::filesystem::path& path, std::function<void()> on_news) {
  if (std::error_code ignored; is_socket(path, ignored)) {
    std::unique_ptr<Run> run = Of({}, Kind::kLive, path);
    run->impl_->feed = std::make_unique<Feed>(path, std::move(on_news));
    return run;
  }
  auto impl = std::make_unique<Impl>();
  impl->path = path;
  impl->store = StoreOfFile(path);
  return std::unique_ptr<Run>(new Run(std::move(impl)));
}

std::unique_ptr<Run> Run::Of(std::vector<record::Record> records, Kind kind, std::filesystem::path path) {
  std::unique_ptr<GrowingStore> store = StoreInMemory();
  for (record::Record& record : records) store->Add(Arrival(std::move(record)));
  auto impl = std::make_unique<Impl>();
  impl->kind = kind;
  impl->path = std::move(path);
  impl->growing = store.get();
  impl->store = std::move(store);
  return std::unique_ptr<Run>(new Run(std::move(impl)));
}

bool Run::Poll() { return Wait(0); }

bool Run::Wait(double seconds) {
  if (!connected()) return false;
  Feed::News news = impl_->feed->Take(seconds);
  if (news.arrivals.empty() && !news.ended) return false;
  for (Arrival& arrival : news.arrivals) impl_->growing->Add(std::move(arrival));
  if (news.ended) impl_->End(news.error);
  impl_->answers = {};
  return true;
}

int64_t Run::revision() const { return impl_->store->facts().revision; }
int64_t Run::revision(Track track) const { return impl_->store->facts().track_revisions[static_cast<int>(track)]; }
Run::Kind Run::kind() const { return impl_->kind; }
const std::filesystem::path& Run::path() const { return impl_->path; }
bool Run::connected() const { return impl_->feed != nullptr; }
const std::string& Run::warning() const { return impl_->store->facts().warning; }
bool Run::damaged() const { return impl_->store->facts().damaged; }
const record::RunInfo& Run::info() const { return impl_->store->facts().info; }
const record::Status& Run::status() const { return impl_->store->facts().status; }
const std::vector<record::Problem>& Run::failures() const { return impl_->store->facts().failures; }

void Run::Send(record::Request request) {
  if (connected()) impl_->feed->Send(std::move(request));
}

bool Run::has_steps() const { return kind() != Kind::kModel && impl_->Steps().has_value(); }
int64_t Run::first_step() const { return impl_->Steps().value_or(std::pair(0, 0)).first; }
int64_t Run::last_step() const { return impl_->Steps().value_or(std::pair(0, 0)).second; }

std::vector<int64_t> Run::StepsOf(Track track) const {
  std::vector<int64_t> steps;
  for (const Entry& entry : impl_->store->entries(track)) {
    if (steps.empty() || steps.back() != entry.key) steps.push_back(entry.key);
  }
  return steps;
}

std::optional<int64_t> Run::SampledBefore(int64_t step) const {
  std::optional<int64_t> nearest;
  for (const Track track : kTracks) {
    const Entries& entries = impl_->store->entries(track);
    const auto at = std::ranges::lower_bound(entries, step, {}, &Entry::key);
    if (at != entries.begin()) nearest = std::max(nearest.value_or(0), at[-1].key);
  }
  return nearest;
}

std::optional<int64_t> Run::SampledAfter(int64_t step) const {
  std::optional<int64_t> nearest;
  for (const Track track : kTracks) {
    const Entries& entries = impl_->store->entries(track);
    const auto after = After(entries, step);
    if (after != entries.end()) nearest = std::min(nearest.value_or(kLatest), after->key);
  }
  return nearest;
}

std::shared_ptr<const Index> Run::IndexOf(int program) const { return impl_->store->IndexOf(program); }

std::shared_ptr<const Index> Run::IndexAt(int64_t step) const {
  std::optional<int> program = impl_->store->facts().first_program;
  int64_t since = -1;
  if (const std::optional<Progress> progress = ProgressAt(step)) {
    program = progress->program;
    since = progress->step;
  }
  // A step that failed has no Progress.
  for (const record::Problem& failure : failures()) {
    if (since <= failure.step && failure.step <= step)
      std::tie(program, since) = std::pair(failure.program, failure.step);
  }
  if (!program) return nullptr;
  std::shared_ptr<const Index> index = IndexOf(*program);
  return index != nullptr || step == kLatest ? index : IndexAt(kLatest);
}

std::shared_ptr<const Index> Run::MainIndex() const {
  std::map<int, size_t> votes;
  std::optional<int> winner;
  std::optional<Progress> progress = ProgressAt(kLatest);
  for (size_t count = 0; count < kRecentSteps && progress; ++count, progress = ProgressAt(progress->step - 1)) {
    // Any training counts for more than any inference.
    const size_t total = votes[progress->program] += progress->loss ? kRecentSteps : 1;
    if (!winner || total >= votes[*winner]) winner = progress->program;
  }
  std::shared_ptr<const Index> index = winner ? IndexOf(*winner) : nullptr;
  return index != nullptr ? index : IndexAt(kLatest);
}

std::shared_ptr<const record::Explanation> Run::ExplanationOf(int program) const {
  return impl_->store->ExplanationOf(program);
}

std::shared_ptr<const record::GeneratedSource> Run::SourceOf(int program, int kernel) const {
  return impl_->store->SourceOf(program, kernel);
}

std::optional<Progress> Run::ProgressAt(int64_t step) const { return impl_->store->ProgressAt(step); }
std::optional<Progress> Run::ProgressAfter(int64_t step) const { return impl_->store->ProgressAfter(step); }

std::optional<Progress> Run::FirstNotFiniteLoss() const {
  const auto is_bad = [](const Progress& progress) { return !std::isfinite(progress.loss.value_or(0)); };
  const Curve& curve = impl_->store->curve();
  int64_t& finite_through = impl_->store->facts().finite_through;
  const auto bad = std::find_if(curve.begin() + PositionAfter(curve, finite_through), curve.end(), is_bad);
  if (bad != curve.begin()) finite_through = bad[-1].step - 1;
  if (bad == curve.end()) return std::nullopt;
  // The curve may leave out the steps just before it.
  std::optional<Progress> progress = ProgressAfter(bad == curve.begin() ? -1 : bad[-1].step);
  while (progress && progress->step < bad->step && !is_bad(*progress)) progress = ProgressAfter(progress->step);
  return progress && is_bad(*progress) ? *progress : *bad;
}

Series Run::Loss(int max_points, int64_t first, int64_t last) const {
  return impl_->Plotted(/*of_loss=*/true, max_points, first, last);
}

Series Run::StepSeconds(int max_points, int64_t first, int64_t last) const {
  return impl_->Plotted(/*of_loss=*/false, max_points, first, last);
}

std::shared_ptr<const record::Timeline> Run::TimelineAt(int64_t step) const {
  return impl_->Latest<record::Timeline>(Track::kTimeline, step);
}

std::shared_ptr<const record::Health> Run::HealthAt(int64_t step) const {
  return impl_->Latest<record::Health>(Track::kHealth, step);
}

std::shared_ptr<const Samples> Run::SamplesAt(int64_t step) const {
  std::shared_ptr<const Samples> last = impl_->Latest<Samples>(Track::kSamples, step);
  if (last == nullptr) return nullptr;
  const auto parts = std::ranges::equal_range(impl_->store->entries(Track::kSamples), last->step, {}, &Entry::key);
  if (parts.size() == 1) return last;
  std::shared_ptr<const Samples>& merged = impl_->answers.merged;
  if (merged != nullptr && merged->step == last->step) return merged;

  std::map<int, record::Sample> by_value;
  for (const Entry& entry : parts) {
    const std::shared_ptr<const Samples> part = impl_->Read<Samples>(Track::kSamples, entry);
    if (part == nullptr || part->program != last->program) continue;
    for (const record::Sample& sample : part->samples) {
      record::Sample& kept = by_value[sample.value];
      if (kept.histogram.empty() || !sample.histogram.empty()) kept = sample;
    }
  }
  Samples all = {.step = last->step, .program = last->program};
  for (auto& [value, sample] : by_value) all.samples.push_back(std::move(sample));
  return merged = std::make_shared<Samples>(std::move(all));
}

std::optional<SampleOfStep> Run::SampleAt(std::string_view path, int64_t step) const {
  const std::vector<SampleOfStep>& found = impl_->FindSamples(path, step, 1, /*with_histogram=*/false);
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::optional<SampleOfStep> Run::HistogramAt(std::string_view path, int64_t step) const {
  const std::vector<SampleOfStep>& found = impl_->FindSamples(path, step, 1, /*with_histogram=*/true);
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::vector<SampleOfStep> Run::History(std::string_view path, int64_t step, int count) const {
  const std::vector<SampleOfStep>& found = impl_->FindSamples(path, step, count, /*with_histogram=*/false);
  return {found.rbegin(), found.rend()};
}

std::shared_ptr<const record::Elements> Run::ElementsAt(std::string_view path, int64_t step,
                                                        const record::Window* window) const {
  const auto key = [](const record::Window& w) { return std::tie(w.row_axis, w.column_axis, w.plane_axis, w.first); };
  std::shared_ptr<const record::Elements> found;
  impl_->LookBack<record::Elements>(Track::kElements, path, step, [&](const auto& elements, int value) {
    if (elements->value == value && (window == nullptr || key(*window) == key(elements->window))) found = elements;
    return found != nullptr;
  });
  return found;
}

}  // namespace nnc::analysis
