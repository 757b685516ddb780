// Processes that race on one inherited offset each get a place of their own.
#include <poll.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <list>

#include "tests/preload/harness.h"

namespace arckfs_test {
namespace {

constexpr int kRecords = 60'000;
using Record = int64_t;
constexpr Record kWritten = -1;

// Each record holds its own number.
int numbered_file() {
  std::vector<Record> records(kRecords);
  for (int index = 0; index < kRecords; ++index) records[index] = index;
  const int file =
      create("f", {reinterpret_cast<char*>(records.data()), kRecords * sizeof(Record)});
  lseek(file, 0, SEEK_SET);
  return file;
}

std::vector<Record> records_of(const std::string& path) {
  const std::string bytes = contents_of(path);
  const auto* first = reinterpret_cast<const Record*>(bytes.data());
  return {first, first + bytes.size() / sizeof(Record)};
}

// Runs each in a process, all at once.
void race(const std::vector<std::function<void()>>& racers) {
  const Shared<std::atomic<size_t>> ready;
  std::list<Child> children;
  for (const auto& racer : racers) {
    children.emplace_back([&] {
      for (++*ready; *ready != racers.size();) sched_yield();
      racer();
    });
  }
  for (Child& child : children) child.join();
}

// Every record is read, skipped or overwritten, and only one of those.
void race_to_read_write_and_seek() {
  constexpr int kEach = kRecords / 4;
  const int file = numbered_file();
  const Shared<std::array<std::atomic<int>, kRecords>> uses;
  const auto reader = [&] {
    for (int count = 0; count < kEach; ++count) {
      Record record = 0;
      ASSERT_EQ(read(file, &record, sizeof record), 8);
      ASSERT_NE(record, kWritten);
      ++uses->at(record);
    }
  };
  const auto writer = [&] {
    for (int count = 0; count < kEach; ++count) ASSERT_EQ(write(file, &kWritten, 8), 8);
  };
  const auto seeker = [&] {
    for (int count = 0; count < kEach; ++count) ++uses->at(lseek(file, 8, SEEK_CUR) / 8 - 1);
  };
  race({reader, writer, seeker, writer});
  EXPECT_EQ(lseek(file, 0, SEEK_CUR), kRecords * 8);
  const std::vector<Record> records = records_of("f");
  ASSERT_EQ(std::ssize(records), kRecords);
  for (int index = 0; index < kRecords; ++index) {
    ASSERT_EQ(uses->at(index) + (records[index] == kWritten ? 1 : 0), 1) << index;
  }
}

PRELOADED_TEST(InheritedOffset, ReadsWritesAndSeeksUseDifferentPlaces) {
  race_to_read_write_and_seek();
}

TEST(InheritedOffset, TheyDoInATrustGroupToo) {
  preloaded(race_to_read_write_and_seek, {"--trust-group"});
}

// As on Linux, racing transfers may deliver a record twice.
PRELOADED_TEST(InheritedOffset, RacingTransfersSkipNoByte) {
  const int from = numbered_file();
  const auto into = [&](const char* name, ssize_t (*transfer)(int from, int to)) {
    return [=] {
      for (const int to = create(name); transfer(from, to) > 0;) sched_yield();
    };
  };
  race(
      {into("a", [](int in, int out) { return sendfile(out, in, nullptr, 64); }),
       into("b", [](int in, int out) { return copy_file_range(in, nullptr, out, nullptr, 64, 0); }),
       into("c", [](int in, int out) {
         static std::array<int, 2> ends;
         static const int made = pipe(ends.data());
         const ssize_t bytes = splice(in, nullptr, ends[1], nullptr, 64, made);
         return bytes > 0 ? splice(ends[0], nullptr, out, nullptr, bytes, 0) : bytes;
       })});
  std::vector<Record> all;
  for (const char* name : {"a", "b", "c"}) std::ranges::copy(records_of(name), back_inserter(all));
  std::ranges::sort(all);
  all.erase(std::unique(all.begin(), all.end()), all.end());
  EXPECT_TRUE(all == records_of("f")) << all.size() << " records";
}

// The transfer blocks inside its first write, which the peer then cuts short.
PRELOADED_TEST(InheritedOffset, NeverPassesWhatATransferHasNotDelivered) {
  const int file = numbered_file();
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0, "socketpair");
  const int room = 4096;
  require(setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &room, sizeof room) == 0, "setsockopt");
  const Shared<std::atomic<ssize_t>> sent;
  Child sender([&] {
    signal(SIGPIPE, SIG_IGN);
    *sent = sendfile(ends[1], file, nullptr, kRecords * sizeof(Record));
  });
  pollfd arrived{ends[0], POLLIN, 0};
  require(poll(&arrived, 1, -1) == 1, "poll");
  Record record = -1;
  EXPECT_EQ(read(file, &record, sizeof record), 8);
  EXPECT_EQ(record, 0);
  require(shutdown(ends[0], SHUT_RDWR) == 0, "shutdown");
  sender.join();
  EXPECT_EQ(lseek(file, 0, SEEK_CUR), sent->load());
}

PRELOADED_TEST(Splice, LeavesInThePipeWhatTheLimitOnFileSizeRefuses) {
  const int file = create("f", std::string(100, '.'));
  std::array<int, 2> ends{};
  require(pipe2(ends.data(), O_NONBLOCK) == 0, "pipe");
  put(ends[1], "kept");
  Child([&] {
    const rlimit limit{10, RLIM_INFINITY};
    signal(SIGXFSZ, SIG_IGN);
    require(setrlimit(RLIMIT_FSIZE, &limit) == 0, "setrlimit");
    off_t offset = 50;
    require(splice(ends[0], nullptr, file, &offset, 4, 0) == -1 && errno == EFBIG, "splice");
  }).join();
  EXPECT_EQ(get(ends[0], 4), "kept");
}

// Most of such a writer's time is spent in its turn.
void kill_writers() {
  const std::string block(256 << 10, 'x');
  const int file = create("f");
  for (int round = 0; round < 20; ++round) {
    const Event started;
    Child writer([&] {
      for (;; started.set()) {
        lseek(file, 0, SEEK_SET);
        put(file, block);
      }
    });
    started.wait(writer);
    writer.kill();
    const off_t offset = lseek(file, 0, SEEK_CUR);
    ASSERT_TRUE(offset == 0 || offset == std::ssize(block)) << offset;
    put(file, "y");
    ASSERT_EQ(lseek(file, 0, SEEK_CUR), offset + 1);
  }
}

PRELOADED_TEST(InheritedOffset, AKilledWriterHoldsNobodyUp) { kill_writers(); }

TEST(InheritedOffset, NorDoesOneInATrustGroup) { preloaded(kill_writers, {"--trust-group"}); }

// Some die with their bytes in the file and the offset not yet moved. Whether a seek or a write
// comes next, it must start after those bytes.
void kill_extenders(int rounds) {
  for (int round = 0; round < rounds; ++round) {
    const std::string record(round % 4 < 2 ? 24 : 5000, 'x');
    const int file = create("f" + std::to_string(round));
    const Event started;
    Child writer([&] {
      put(file, record);
      started.set();
      for (int count = 0; count < 2000; ++count) put(file, record);
      pause();
    });
    started.wait(writer);
    writer.kill();
    const bool writes = round % 2 != 0;
    if (writes) put(file, "y");
    const off_t offset = lseek(file, 0, SEEK_CUR);
    ASSERT_EQ(offset, lseek(file, 0, SEEK_END)) << round;
    ASSERT_EQ(offset % std::ssize(record), writes ? 1 : 0) << round;
    require(ftruncate(file, 0) == 0 && close(file) == 0, "close");
  }
}

PRELOADED_TEST(InheritedOffset, FollowsWhatAKilledWriterAdded) { kill_extenders(200); }

TEST(InheritedOffset, ItDoesInATrustGroupToo) {
  preloaded([] { kill_extenders(40); }, {"--trust-group"});
}

// The same for overwrites: in one line, in several pages, and of which only the last byte is new.
void kill_overwriters(int rounds) {
  constexpr size_t kWrites = 1000;
  const std::array<std::string, 3> records{std::string(8, 'x'), std::string(5000, 'x'),
                                           std::string(4999, '.') + 'x'};
  for (int round = 0; round < rounds; ++round) {
    const std::string& record = records.at(round % 3);
    const int file = create("f", std::string((kWrites + 1) * record.size(), '.'));
    lseek(file, 0, SEEK_SET);
    const Event started;
    Child writer([&] {
      put(file, record);
      started.set();
      for (size_t count = 1; count < kWrites; ++count) put(file, record);
      pause();
    });
    started.wait(writer);
    writer.kill();
    const bool writes = round % 2 != 0;
    if (writes) put(file, "y");
    const off_t offset = lseek(file, 0, SEEK_CUR);
    const std::string bytes = contents_of("f");
    ASSERT_EQ(offset, static_cast<off_t>(bytes.find_last_not_of('.') + 1)) << round;
    ASSERT_EQ(offset - (writes ? 1 : 0), static_cast<off_t>(bytes.rfind('x') + 1)) << round;
    require(close(file) == 0 && unlink("f") == 0, "close");
  }
}

PRELOADED_TEST(InheritedOffset, FollowsWhatAKilledWriterOverwrote) { kill_overwriters(90); }

TEST(InheritedOffset, FollowsOverwritesInATrustGroupToo) {
  preloaded([] { kill_overwriters(30); }, {"--trust-group"});
}

PRELOADED_TEST(InheritedOffset, AStoppedReaderOrSeekerHoldsNobodyUp) {
  const int file = numbered_file();
  const Event started;
  Child rival([&] {
    for (Record record = 0;; started.set()) {
      if (read(file, &record, sizeof record) <= 0) lseek(file, 0, SEEK_SET);
      lseek(file, 8, SEEK_CUR);
    }
  });
  started.wait(rival);
  for (int round = 0; round < 20; ++round) {
    rival.stop();
    const off_t offset = lseek(file, 0, SEEK_CUR);
    ASSERT_EQ(lseek(file, 8, SEEK_CUR), offset + 8);
    ASSERT_EQ(lseek(file, 0, SEEK_SET), 0);
    ASSERT_EQ(get(file, 8).size(), 8U);
    rival.resume();
  }
}

PRELOADED_TEST(InheritedOffset, RacingAppendsStopAtTheLimitOnFileSize) {
  constexpr rlim_t kLimit = 100'001;
  const int file = create("f", "", O_APPEND);
  const auto appender = [&] {
    const rlimit limit{kLimit, kLimit};
    signal(SIGXFSZ, SIG_IGN);
    require(setrlimit(RLIMIT_FSIZE, &limit) == 0, "setrlimit");
    while (write(file, "0123456789", 10) > 0) continue;
    EXPECT_EQ(errno, EFBIG);
  };
  for (int round = 0; round < 10; ++round) {
    ASSERT_EQ(ftruncate(file, kLimit - 5001), 0);
    race({appender, appender, appender});
    ASSERT_EQ(lseek(file, 0, SEEK_END), static_cast<off_t>(kLimit));
  }
}

}  // namespace
}  // namespace arckfs_test
