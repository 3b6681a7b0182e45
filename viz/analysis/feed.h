// A thread that receives a live run's records and sends it requests, so that the viewer's own thread never waits.
// Private to this package.

#ifndef VIZ_ANALYSIS_FEED_H_
#define VIZ_ANALYSIS_FEED_H_

#include <condition_variable>
#include <filesystem>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "viz/analysis/store.h"
#include "viz/record/socket.h"

namespace nnc::analysis {

class Feed {
 public:
  struct News {
    std::vector<Arrival> arrivals;
    int64_t bytes = 0;
    bool ended = false;
    std::string error;  // If it ended on something that is no record.
  };

  Feed(const std::filesystem::path& socket, std::function<void()> on_news);
  ~Feed();

  // Waits at most this long for there to be any.
  News Take(double seconds);
  void Send(record::Request request);

 private:
  void Wake();
  void Serve();
  // False once it should stop.
  bool Exchange();
  void Publish(const std::function<void(News&)>& add);

  record::Connection connection_;
  record::Descriptor wake_;
  std::function<void()> on_news_;
  std::mutex mutex_;
  std::condition_variable has_news_;
  News news_;
  std::vector<record::Request> requests_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace nnc::analysis

#endif  // VIZ_ANALYSIS_FEED_H_
