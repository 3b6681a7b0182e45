// A viewer for tests, which keeps all that it receives.

#ifndef VIZ_PROBE_TEST_VIEWER_H_
#define VIZ_PROBE_TEST_VIEWER_H_

#include <chrono>
#include <filesystem>
#include <functional>
#include <utility>
#include <vector>

#include "viz/record/socket.h"

namespace nnc::probe {

class TestViewer {
 public:
  // Returns once the probe has taken it in.
  explicit TestViewer(const std::filesystem::path& socket) : socket_(socket), connection_(socket) {
    ReadUntil([&] { return records.size() >= 2; });
  }

  // Returns once the probe has it, for that serves its viewers in the order in which they came.
  void Send(const record::Request& request) {
    connection_.Send(request);
    const TestViewer later(socket_);
  }

  void ReadUntil(const std::function<bool()>& is_done) {
    while (!is_done()) {
      if (std::optional<record::Record> record = connection_.ReceiveRecord()) {
        records.push_back(*std::move(record));
      } else if (connection_.is_open() ? !connection_.Wait(std::chrono::minutes(1)) : !is_done()) {
        Fail("the probe has nothing more to tell");
      }
    }
  }
  void ReadToEnd() {
    ReadUntil([&] { return !connection_.is_open(); });
  }

  // The first that has not been given yet and that `is_it` holds for. Those before it are passed over.
  template <typename T>
  T Next(const std::function<bool(const T&)>& is_it = [](const T&) { return true; }) {
    for (;; ++next_) {
      ReadUntil([&] { return next_ < records.size(); });
      if (const T* record = std::get_if<T>(&records[next_]); record && is_it(*record)) return ++next_, *record;
    }
  }
  record::Status Next(record::Status::State state) {
    return Next<record::Status>([&](const record::Status& status) { return status.state == state; });
  }

  template <typename T>
  std::vector<T> All() const {
    std::vector<T> all;
    for (const record::Record& record : records) {
      if (const T* one = std::get_if<T>(&record)) all.push_back(*one);
    }
    return all;
  }

  std::vector<record::Record> records;

 private:
  std::filesystem::path socket_;
  record::Connection connection_;
  size_t next_ = 0;
};

}  // namespace nnc::probe

#endif  // VIZ_PROBE_TEST_VIEWER_H_
