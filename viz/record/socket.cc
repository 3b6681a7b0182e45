#include "viz/record/socket.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace nnc::record {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxNameBytes = 80;
constexpr size_t kMaxRunNameBytes = 48;
constexpr std::string_view kExtension = ".sock";

[[noreturn]] void FailAt(const fs::path& path, std::string_view cause) {
  Fail(absl::StrCat(path.native(), ": ", cause));
}

fs::path FolderOf(const fs::path& socket) { return socket.has_parent_path() ? socket.parent_path() : "."; }

Descriptor NewSocket(const fs::path& path) {
  Descriptor descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!descriptor) FailTo("make a socket", path);
  return descriptor;
}

// Calls bind or connect, and returns its errno or 0. An address holds 107 bytes, so a longer path goes by way of a
// descriptor of its folder.
int AtAddress(int (*call)(int, const sockaddr*, socklen_t), const Descriptor& socket, const fs::path& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  std::string text = path;
  Descriptor folder;
  if (text.size() >= sizeof address.sun_path) {
    if (path.filename().native().size() > kMaxNameBytes) {
      FailAt(path, absl::StrCat("a socket's own name may have ", kMaxNameBytes, " bytes at most"));
    }
    folder = Descriptor(open(FolderOf(path).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!folder) return errno;
    text = absl::StrCat("/proc/self/fd/", folder.get(), "/", path.filename().native());
  }
  if (text.empty()) return ENOENT;
  text.copy(address.sun_path, sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ? 0 : errno;
}

Descriptor Connect(const fs::path& path) {
  Descriptor socket = NewSocket(path);
  const int error = AtAddress(connect, socket, path);
  std::error_code ignored;
  if (error == ECONNREFUSED) FailAt(path, is_socket(path, ignored) ? "its run has ended" : "not a socket");
  if (error == EAGAIN) FailAt(path, "its run does not answer; is it stopped?");
  errno = error;
  if (error != 0) FailTo("connect", path);
  return socket;
}

// Only a refusal proves it: a run that is stopped or busy gives other errors.
bool IsDead(const fs::path& socket) { return AtAddress(connect, NewSocket(socket), socket) == ECONNREFUSED; }

// It comes locked, because between bind and listen a live socket looks dead. None if the folder is missing.
Descriptor OpenPrivateFolder(const fs::path& path) {
  struct stat status = {};
  if (lstat(path.c_str(), &status) != 0 && errno == ENOENT) return {};
  Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (folder && fstat(folder.get(), &status) != 0) FailTo("open the folder", path);
  const int error = errno;
  constexpr std::string_view kNeed = "a run's socket needs a folder of your own with mode 0700, and this ";
  if (S_ISLNK(status.st_mode)) FailAt(path, absl::StrCat(kNeed, "is a symbolic link"));
  if (S_ISDIR(status.st_mode) && status.st_uid != geteuid()) FailAt(path, absl::StrCat(kNeed, "is another user's"));
  errno = error;
  if (!folder) FailTo("open the folder", path);
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    FailAt(path, absl::StrFormat("%shas mode %04o", kNeed, status.st_mode & ALLPERMS));
  }
  TEMP_FAILURE_RETRY(flock(folder.get(), LOCK_EX));  // Not every file system has locks.
  return folder;
}

}  // namespace

Connection::Connection(const fs::path& socket) : Connection(Connect(socket)) {}

Connection::Connection(Descriptor socket) : socket_(std::move(socket)) {
  Send(std::make_shared<const Frame>(Preamble()));
}

void Connection::Send(std::shared_ptr<const Frame> frame) {
  unsent_bytes_ += std::ssize(frame->bytes);
  queue_.push_back(std::move(frame));
  Flush();
}

void Connection::Send(const Request& request) { Send(std::make_shared<const Frame>(EncodeRequest(request))); }

void Connection::Flush() {
  while (!queue_.empty()) {
    const std::string_view rest = std::string_view(queue_.front()->bytes).substr(sent_of_first_);
    const ssize_t count = TEMP_FAILURE_RETRY(send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL));
    if (count < 0 && (errno == EAGAIN || errno == ENOBUFS || errno == ENOMEM)) return;
    const size_t done = count < 0 ? rest.size() : count;
    unsent_bytes_ -= done;
    sent_of_first_ = done == rest.size() ? 0 : sent_of_first_ + done;
    if (done == rest.size()) queue_.pop_front();
  }
}

template <typename Message>
std::optional<Message> Connection::Receive(std::optional<Message> (Decoder::*next)()) {
  std::array<char, 64 << 10> bytes;
  while (is_open_) {
    try {
      if (std::optional<Message> message = (decoder_.*next)()) return message;
    } catch (const Error&) {
      is_open_ = false;
      shutdown(socket_.get(), SHUT_RDWR);
      throw;
    }
    const ssize_t count = TEMP_FAILURE_RETRY(recv(socket_.get(), bytes.data(), bytes.size(), 0));
    if (count < 0 && errno == EAGAIN) break;
    is_open_ = count > 0;
    if (is_open_) decoder_.Feed({bytes.data(), static_cast<size_t>(count)});
  }
  return std::nullopt;
}

std::optional<Record> Connection::ReceiveRecord() { return Receive(&Decoder::NextRecord); }
std::optional<Request> Connection::ReceiveRequest() { return Receive(&Decoder::NextRequest); }

bool Connection::Wait(std::chrono::milliseconds timeout) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + std::min<std::chrono::milliseconds>(timeout, std::chrono::days(20));
  do {
    Flush();
    pollfd wanted = {.fd = socket_.get(), .events = static_cast<int16_t>(queue_.empty() ? POLLIN : POLLIN | POLLOUT)};
    const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (poll(&wanted, 1, std::max<int64_t>(left, 0)) > 0 && (wanted.revents & ~POLLOUT) != 0) return true;
  } while (Clock::now() < deadline);
  return false;
}

Listener::Listener(const fs::path& socket) : path_(socket), socket_(NewSocket(socket)), process_(getpid()) {
  if (!socket.has_filename()) Fail(absl::StrCat("a socket needs a name, and '", socket.native(), "' has none"));
  const fs::path folder = FolderOf(socket);
  std::error_code mkdir_will_tell;
  if (folder.has_parent_path()) create_directories(folder.parent_path(), mkdir_will_tell);
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) FailTo("make the folder", folder);
  folder_ = OpenPrivateFolder(folder);

  struct stat status = {};
  if (lstat(socket.c_str(), &status) == 0) {
    if (!S_ISSOCK(status.st_mode)) FailAt(socket, "already exists, and is not a socket");
    if (!IsDead(socket)) FailAt(socket, "another run is listening there");
    unlink(socket.c_str());
  }
  errno = AtAddress(bind, socket_, socket);
  // Until the chmod, the folder keeps others out.
  if (errno != 0 || chmod(socket.c_str(), S_IRUSR | S_IWUSR) != 0 || lstat(socket.c_str(), &status) != 0 ||
      listen(socket_.get(), SOMAXCONN) != 0) {
    FailTo("listen", socket);
  }
  inode_ = status.st_ino;
  flock(folder_.get(), LOCK_UN);
}

Listener::~Listener() {
  // A forked child does not own the socket, and the name may have passed to another run.
  const fs::path name = path_.filename();
  struct stat status = {};
  if (getpid() == process_ && fstatat(folder_.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
      status.st_ino == inode_) {
    unlinkat(folder_.get(), name.c_str(), 0);
  }
}

std::optional<Connection> Listener::Accept() {
  Descriptor socket(TEMP_FAILURE_RETRY(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)));
  if (!socket) return std::nullopt;
  return Connection(std::move(socket));
}

fs::path RunFolder() {
  const char* chosen = std::getenv("NNC_RUNS");
  return chosen != nullptr && *chosen != '\0' ? chosen : absl::StrCat("/tmp/nnc-", geteuid());
}

fs::path NewRunSocket(std::string_view name) {
  // The path gets typed, and given to ssh, for which a colon ends it.
  std::string stem(name.empty() ? "run" : name.substr(0, kMaxRunNameBytes));
  std::ranges::replace_if(stem, [](char c) { return !absl::ascii_isalnum(c) && c != '-'; }, '_');
  for (int number = 1;; ++number) {
    fs::path path =
        RunFolder() / absl::StrCat(stem, number == 1 ? "" : absl::StrCat(".", number), "-", getpid(), kExtension);
    std::error_code ignored;
    if (!is_socket(path, ignored) || IsDead(path)) return path;
  }
}

std::vector<LiveRun> LiveRuns(const fs::path& folder) {
  const Descriptor locked = OpenPrivateFolder(folder);
  std::vector<LiveRun> runs;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); locked && file != fs::directory_iterator(); file.increment(error)) {
    const fs::path& path = file->path();
    struct stat status = {};
    if (path.filename().native().size() > kMaxNameBytes) continue;
    if (lstat(path.c_str(), &status) != 0 || !S_ISSOCK(status.st_mode)) continue;
    if (IsDead(path)) {
      unlink(path.c_str());
      continue;
    }
    LiveRun run = {.socket = path, .name = path.stem(), .started = status.st_mtim.tv_sec};
    const size_t dash = run.name.rfind('-');
    int process = 0;
    if (dash != std::string::npos && dash > 0 && absl::SimpleAtoi(run.name.substr(dash + 1), &process)) {
      run.process = process;
      run.name.resize(dash);
    }
    runs.push_back(std::move(run));
  }
  std::ranges::sort(runs, std::greater(),
                    [](const LiveRun& run) { return std::tie(run.started, run.process, run.socket); });
  return runs;
}

}  // namespace nnc::record
