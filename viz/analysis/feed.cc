#include "viz/analysis/feed.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <chrono>
#include <exception>
#include <utility>

namespace nnc::analysis {
namespace {

// With more than this waiting to be taken, nothing is received, and the trainer drops samples.
constexpr int64_t kMaxWaitingBytes = 32 << 20;
// Requests go out between batches.
constexpr int kRecordsPerBatch = 256;

}  // namespace

Feed::Feed(const std::filesystem::path& socket, std::function<void()> on_news)
    : connection_(socket), wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), on_news_(std::move(on_news)) {
  if (!wake_) record::FailTo("connect", socket);
  thread_ = std::thread(&Feed::Serve, this);
}

Feed::~Feed() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  Wake();
  thread_.join();
}

Feed::News Feed::Take(double seconds) {
  std::unique_lock lock(mutex_);
  const auto is_there = [&] { return !news_.arrivals.empty() || news_.ended; };
  if (seconds > 0) has_news_.wait_for(lock, std::chrono::duration<double>(seconds), is_there);
  if (news_.bytes > kMaxWaitingBytes) Wake();
  return std::exchange(news_, {});
}

void Feed::Send(record::Request request) {
  const std::scoped_lock lock(mutex_);
  requests_.push_back(std::move(request));
  Wake();
}

void Feed::Wake() { eventfd_write(wake_.get(), 1); }

void Feed::Publish(const std::function<void(News&)>& add) {
  std::unique_lock lock(mutex_);
  const bool is_first = news_.arrivals.empty();
  add(news_);
  lock.unlock();
  if (!is_first) return;
  has_news_.notify_all();
  if (on_news_) on_news_();
}

bool Feed::Exchange() {
  std::unique_lock lock(mutex_);
  const std::vector<record::Request> requests = std::exchange(requests_, {});
  const bool is_stopping = stopping_;
  int64_t room = kMaxWaitingBytes - news_.bytes;
  lock.unlock();
  for (const record::Request& request : requests) connection_.Send(request);
  connection_.Flush();
  if (is_stopping) return false;

  const bool has_room = room >= 0;
  for (int count = 0; has_room; ++count) {
    if (room < 0 || count == kRecordsPerBatch) return true;
    std::optional<record::Record> record = connection_.ReceiveRecord();
    if (!record) break;
    Arrival arrival(*std::move(record));
    room -= arrival.bytes;
    Publish([&](News& news) {
      news.bytes += arrival.bytes;
      news.arrivals.push_back(std::move(arrival));
    });
  }
  if (!connection_.is_open()) return false;

  std::array<pollfd, 2> waits = {{{wake_.get(), POLLIN}, {connection_.descriptor(), POLLIN}}};
  if (connection_.unsent_bytes() > 0) waits[1].events |= POLLOUT;
  poll(waits.data(), has_room ? 2 : 1, -1);
  eventfd_t wakes = 0;
  eventfd_read(wake_.get(), &wakes);
  return true;
}

void Feed::Serve() {
  std::string error;
  try {
    while (Exchange()) continue;
  } catch (const Error& refusal) {
    error = refusal.cause();
  } catch (const std::exception& failure) {
    error = failure.what();
  }
  if (const std::scoped_lock lock(mutex_); stopping_) return;
  Publish([&](News& news) {
    news.ended = true;
    news.error = error;
  });
}

}  // namespace nnc::analysis
