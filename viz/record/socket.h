// The Unix socket between a run and its viewers. Nothing here blocks but Wait, raises SIGPIPE, or passes to a program
// that the process starts.
//
//   Listener listener(NewRunSocket("mnist"));                  // In the trainer.
//   if (auto viewer = listener.Accept()) viewer->Send(frame);
//
//   Connection run(LiveRuns().front().socket);                 // In a viewer.
//   run.Send(Control::kPause);
//   while (run.is_open()) {
//     run.Wait(std::chrono::milliseconds(100));
//     while (auto record = run.ReceiveRecord()) Use(*record);
//   }
//
// One thread uses each object at a time. A path may be longer than a socket address, if its last part has 80 bytes at
// most.

#ifndef VIZ_RECORD_SOCKET_H_
#define VIZ_RECORD_SOCKET_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "viz/record/descriptor.h"
#include "viz/record/encoding.h"
#include "viz/record/records.h"

namespace nnc::record {

// Either end. The peer may be a tunnel, such as that of `ssh -L`.
class Connection {
 public:
  // Fails if no run listens there.
  explicit Connection(const std::filesystem::path& socket);

  // These queue, and send what the socket takes at once. The queue has no bound: see unsent_bytes.
  void Send(std::shared_ptr<const Frame> frame);
  void Send(const Request& request);
  // Sends more of the queue. The queue of a peer that has gone is dropped.
  void Flush();
  int64_t unsent_bytes() const { return unsent_bytes_; }

  // The next that has arrived whole, if any. Call until they give nothing before waiting again. What is not valid is
  // an Error, and closes the connection.
  std::optional<Record> ReceiveRecord();
  std::optional<Request> ReceiveRequest();

  // False once the peer has gone and all that it sent has been received.
  bool is_open() const { return is_open_; }
  // Whether a Receive has seen the peer's preamble. Whoever only asks if a run is alive connects and sends none, so
  // until then a trainer has no viewer.
  bool has_greeted() const { return decoder_.has_read_preamble(); }

  // Until there may be something to receive, flushing meanwhile. False if the time ran out.
  bool Wait(std::chrono::milliseconds timeout);
  // For a poll of one's own: POLLIN, and POLLOUT while there are unsent bytes.
  int descriptor() const { return socket_.get(); }

 private:
  friend class Listener;

  explicit Connection(Descriptor socket);
  template <typename Message>
  std::optional<Message> Receive(std::optional<Message> (Decoder::*next)());

  Descriptor socket_;
  Decoder decoder_;
  std::deque<std::shared_ptr<const Frame>> queue_;
  size_t sent_of_first_ = 0;
  int64_t unsent_bytes_ = 0;
  bool is_open_ = true;
};

class Listener {
 public:
  // The socket has mode 0600. Its folder is made if it is missing, and must be this user's, with mode 0700. A socket
  // that a dead run left is replaced; a live one, or any other file, is an Error.
  explicit Listener(const std::filesystem::path& socket);
  // Removes the socket.
  ~Listener();
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;

  // Nothing if nobody waits.
  std::optional<Connection> Accept();

  const std::filesystem::path& path() const { return path_; }
  // For POLLIN.
  int descriptor() const { return socket_.get(); }

 private:
  std::filesystem::path path_;
  Descriptor folder_;
  Descriptor socket_;
  uint64_t inode_ = 0;
  int process_ = 0;
};

// $NNC_RUNS, or else /tmp/nnc-UID.
std::filesystem::path RunFolder();

// RunFolder()/NAME-PID.sock, with a number after NAME if that is a live run's.
std::filesystem::path NewRunSocket(std::string_view name);

struct LiveRun {
  std::filesystem::path socket;
  // From the socket's name. The process is 0 if that does not tell it.
  std::string name;
  int64_t process = 0;
  int64_t started = 0;  // Seconds since 1970.
};

// Newest first, and none if the folder is missing. Removes the sockets of dead runs. Fails if the folder is not
// private.
std::vector<LiveRun> LiveRuns(const std::filesystem::path& folder = RunFolder());

}  // namespace nnc::record

#endif  // VIZ_RECORD_SOCKET_H_
