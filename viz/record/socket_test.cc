#include "viz/record/socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "viz/record/example_records.h"

namespace nnc::record {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;
using namespace std::chrono_literals;

class SocketTest : public testing::Test {
 protected:
  SocketTest() {
    fs::remove_all(folder_);
    setenv("NNC_RUNS", folder_.c_str(), 1);
  }

  // As a killed run does.
  void LeaveStaleSocket() const {
    const Listener listener(folder_ / "other.sock");
    fs::rename(listener.path(), socket_);
  }
  void ExpectNoListener(const std::string& cause) const {
    EXPECT_THAT([&] { Listener(socket_).path(); }, ThrowsMessage<Error>(HasSubstr(cause)));
  }

  // Far longer than an address.
  const fs::path folder_ = fs::path(testing::TempDir()) / std::string(200, 'f') / "runs";
  const fs::path socket_ = folder_ / "run.sock";
};

TEST_F(SocketTest, CarriesRecordsAndRequestsWithoutBlocking) {
  Listener listener(socket_);
  EXPECT_FALSE(listener.Accept());
  Connection viewer(socket_);
  std::optional<Connection> trainer = listener.Accept();
  ASSERT_TRUE(trainer);
  for (const int descriptor : {listener.descriptor(), viewer.descriptor(), trainer->descriptor()}) {
    EXPECT_EQ(fcntl(descriptor, F_GETFD), FD_CLOEXEC);
  }
  viewer.Send(Control::kPause);
  EXPECT_TRUE(trainer->Wait(10s));
  EXPECT_EQ(std::get<Control>(trainer->ReceiveRequest().value()), Control::kPause);
  EXPECT_TRUE(trainer->has_greeted());
  EXPECT_FALSE(trainer->Wait(0ms));

  std::vector<Record> sent = ExampleRecords();
  sent.insert(sent.begin() + 2, GeneratedSource{3, 0, std::string(8 << 20, 'x')});
  for (const Record& record : sent) trainer->Send(std::make_shared<Frame>(Encode(record)));
  EXPECT_GT(trainer->unsent_bytes(), 0);
  std::vector<Record> received;
  while (viewer.is_open()) {
    if (trainer) trainer->Flush();
    if (trainer && trainer->unsent_bytes() == 0) trainer.reset();
    while (std::optional<Record> record = viewer.ReceiveRecord()) received.push_back(*std::move(record));
  }
  EXPECT_TRUE(StreamOf(received) == StreamOf(sent));
}

TEST_F(SocketTest, APeerThatHasGoneRaisesNoSignal) {
  Listener listener(socket_);
  std::optional<Connection> viewer(std::in_place, socket_);
  Connection trainer = listener.Accept().value();
  viewer.reset();
  for (int i = 0; i < 3; ++i) trainer.Send(std::make_shared<Frame>(Encode(RunInfo{})));
  EXPECT_EQ(trainer.unsent_bytes(), 0);
  EXPECT_FALSE(trainer.ReceiveRequest());
  EXPECT_FALSE(trainer.is_open());
}

TEST_F(SocketTest, NonsenseClosesTheConnection) {
  Listener listener(socket_);
  Connection viewer(socket_);
  Connection trainer = listener.Accept().value();
  viewer.Send(std::make_shared<Frame>(Encode(InputBytes{0, 0, "weights"})));
  EXPECT_THROW(trainer.ReceiveRequest(), Error);
  EXPECT_FALSE(trainer.is_open());
  EXPECT_FALSE(viewer.ReceiveRecord());
  EXPECT_FALSE(viewer.is_open());
}

TEST_F(SocketTest, V13OnlyItsOwnerCanReachIt) {
  {
    const Listener listener(socket_);
    EXPECT_EQ(fs::status(socket_).permissions(), fs::perms::owner_read | fs::perms::owner_write);
    EXPECT_EQ(fs::status(folder_).permissions(), fs::perms::owner_all);
  }
  EXPECT_FALSE(fs::exists(socket_));
  fs::permissions(folder_, fs::perms::group_exec, fs::perm_options::add);
  ExpectNoListener("has mode 0710");
  EXPECT_THROW(LiveRuns(), Error);

  fs::remove(folder_);
  fs::create_directory_symlink(".", folder_);
  ExpectNoListener("is a symbolic link");
}

TEST_F(SocketTest, V13RefusesAnotherUsersFolder) {
  LeaveStaleSocket();
  if (chown(folder_.c_str(), geteuid() + 1, -1) != 0) GTEST_SKIP() << "only root can give a folder away";
  ExpectNoListener("another user's");
}

TEST_F(SocketTest, V13ReplacesAStaleSocketAndNothingElse) {
  LeaveStaleSocket();
  EXPECT_THAT([&] { Connection(socket_).Flush(); }, ThrowsMessage<Error>(HasSubstr("its run has ended")));
  {
    const Listener listener(socket_);
    ExpectNoListener("another run is listening");
    EXPECT_TRUE(Connection(socket_).is_open());
  }
  std::ofstream(socket_) << "notes";
  ExpectNoListener("is not a socket");
  EXPECT_EQ(fs::file_size(socket_), 5);
}

TEST_F(SocketTest, ListsLiveRunsWithoutBecomingTheirViewer) {
  EXPECT_THAT(LiveRuns(), IsEmpty());
  Listener first(NewRunSocket("gpt-2/a:b"));
  const Listener second(NewRunSocket("gpt-2/a:b"));
  LeaveStaleSocket();
  const std::vector<LiveRun> runs = LiveRuns();
  EXPECT_THAT(runs, testing::UnorderedElementsAre(testing::Field(&LiveRun::name, "gpt-2_a_b"),
                                                  testing::Field(&LiveRun::socket, second.path())));
  EXPECT_EQ(runs.at(0).process, getpid());
  EXPECT_FALSE(fs::exists(socket_));

  Connection asker = first.Accept().value();
  EXPECT_FALSE(asker.ReceiveRequest());
  EXPECT_FALSE(asker.has_greeted());
  EXPECT_FALSE(asker.is_open());
}

}  // namespace
}  // namespace nnc::record
