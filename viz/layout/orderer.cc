#include "viz/layout/orderer.h"

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace nnc::layout {
namespace {

// Graphviz would not finish more in time.
constexpr size_t kMaxVertices = 2000;
constexpr int kFailuresToGiveUp = 3;
constexpr size_t kMaxCachedNumbers = size_t{1} << 23;

struct Question {
  Layers layers;
  int64_t crossings_to_beat;
};

struct Answer {
  std::vector<int> structure;
  bool failed = false;
  std::optional<Order> better;
  int settles = 1;  // Questions.
};

}  // namespace

struct Orderer::Impl {
  // The latest question first, as it is about what the user has just opened.
  void Work(const std::stop_token& stop) {
    std::unique_lock lock(mutex);
    while (asked.wait(lock, stop, [&] { return !questions.empty(); }) && !stop.stop_requested()) {
      const Question question = std::move(questions.back());
      questions.pop_back();
      lock.unlock();
      std::optional<Order> order = AskGraphviz(graphviz, question.layers, stop);
      Answer answer = {.structure = question.layers.Structure(), .failed = !order};
      if (order && CountCrossings(question.layers, *order) < question.crossings_to_beat)
        answer.better = std::move(order);
      lock.lock();
      // Those that wait would each take as long to fail.
      if (answer.failed) answer.settles += std::exchange(questions, {}).size();
      answers.push_back(std::move(answer));
    }
  }

  void Ask(Question question) {
    ++open_questions;
    if (!worker.joinable()) worker = std::jthread([this](const std::stop_token& stop) { Work(stop); });
    const std::lock_guard lock(mutex);
    questions.push_back(std::move(question));
    asked.notify_one();
  }

  Graphviz graphviz;
  absl::flat_hash_map<std::vector<int>, Order> cache;
  size_t cached_numbers = 0;
  int open_questions = 0;
  int failures_in_a_row = 0;
  Counts counts;

  std::mutex mutex;
  std::condition_variable_any asked;
  std::vector<Question> questions;
  std::vector<Answer> answers;
  std::jthread worker;
};

Orderer::Orderer(Graphviz graphviz) : impl_(std::make_unique<Impl>()) { impl_->graphviz = std::move(graphviz); }

Orderer::~Orderer() = default;

const Order& Orderer::OrderOf(const Layers& layers) {
  Impl& impl = *impl_;
  std::vector<int> structure = layers.Structure();
  if (const auto found = impl.cache.find(structure); found != impl.cache.end()) return found->second;
  impl.cached_numbers += structure.size();
  if (impl.cached_numbers > kMaxCachedNumbers) {
    impl.cache.clear();
    impl.cached_numbers = structure.size();
  }
  ++impl.counts.ordered;
  const Order& order = impl.cache[std::move(structure)] = SweptOrder(layers);
  if (!impl.graphviz.program.empty() && impl.failures_in_a_row < kFailuresToGiveUp &&
      layers.vertices.size() <= kMaxVertices) {
    if (const int64_t crossings = CountCrossings(layers, order); crossings > 0) impl.Ask({layers, crossings});
  }
  return order;
}

bool Orderer::Poll() {
  Impl& impl = *impl_;
  const int improved = impl.counts.improved;
  const std::lock_guard lock(impl.mutex);
  for (Answer& answer : std::exchange(impl.answers, {})) {
    impl.open_questions -= answer.settles;
    impl.failures_in_a_row = answer.failed ? impl.failures_in_a_row + 1 : 0;
    ++(answer.failed ? impl.counts.failed : impl.counts.answered);
    if (!answer.better) continue;
    ++impl.counts.improved;
    impl.cache[std::move(answer.structure)] = *std::move(answer.better);
  }
  return impl.counts.improved != improved;
}

bool Orderer::is_busy() const { return impl_->open_questions > 0; }

const Orderer::Counts& Orderer::counts() const { return impl_->counts; }

}  // namespace nnc::layout
