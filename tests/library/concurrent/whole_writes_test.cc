// A reader never sees part of a write, and neither readers nor writers starve.
//
// Nobody stops until everybody has done a share of the work, so a side that could only get ahead
// while the other rests would hang the test.
#include <algorithm>
#include <deque>
#include <thread>

#include "tests/library/fixture.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

constexpr size_t kWriters = 2;
constexpr size_t kReaders = 2;

enum class Apart { kThreads, kClients, kProcesses };

struct Progress {
  // Writes made, or changes seen.
  std::array<std::atomic<uint64_t>, kWriters + kReaders> of_party;
  std::atomic<bool> someone_ended;
};

class Contest {
 public:
  Contest(off_t offset, size_t bytes) : offset_(offset), bytes_(bytes) {}

  void take_part(const Client& client, size_t party) const {
    EXPECT_NO_THROW(party < kWriters ? write(client.open("f"), party)
                                     : read(client.open("f"), party));
    progress_->someone_ended = true;
  }

  void expect_progress() const {
    for (const auto& done : progress_->of_party) EXPECT_GE(done, share_);
  }

 private:
  bool goes_on() const {
    return !progress_->someone_ended &&
           std::ranges::any_of(progress_->of_party,
                               [&](const auto& done) { return done < share_; });
  }

  // Every byte of a write is the same, and differs from those of the writes around it.
  void write(const arck::File& file, size_t party) const {
    std::string data;
    for (auto& done = progress_->of_party.at(party); goes_on(); ++done) {
      data.assign(bytes_, static_cast<char>(done * kWriters + party));
      write_at(file, offset_, data);
    }
  }

  void read(const arck::File& file, size_t party) const {
    std::string seen(bytes_, '\0');
    while (goes_on()) {
      const char previous = seen.front();
      ASSERT_EQ(file.pread(seen.data(), bytes_, offset_).value(), bytes_);
      ASSERT_TRUE(seen.compare(1, bytes_ - 1, seen, 0, bytes_ - 1) == 0)
          << "two writes meet at byte " << seen.find_first_not_of(seen.front());
      if (seen.front() != previous) ++progress_->of_party.at(party);
    }
  }

  off_t offset_;
  size_t bytes_;
  uint64_t share_ = on_device() ? scaled(2, 6) : scaled(15, 100);
  Shared<Progress> progress_;
};

using WholeWrites = testing::TestWithParam<Apart>;

INSTANTIATE_TEST_SUITE_P(Between, WholeWrites,
                         testing::Values(Apart::kThreads, Apart::kClients, Apart::kProcesses),
                         named({"Threads", "Clients", "Processes"}));

void hold_contests(Apart how, uint64_t flags, const std::vector<int64_t>& sizes) {
  const TempPool pool({.bytes = 64 * kMiB, .persistence = Persistence::kFlush});
  const Client host(pool, flags);
  for (const int64_t bytes : sizes) {
    // Aligned to everything, and across the end of a line, a page and an index level.
    for (const off_t offset : {512 * kKiB, 512 * kKiB - 29}) {
      SCOPED_TRACE(std::to_string(bytes) + " bytes at " + std::to_string(offset));
      ASSERT_OK(host.create("f").truncate(offset + bytes));
      const Contest contest(offset, static_cast<size_t>(bytes));
      std::deque<Child> processes;
      std::deque<std::thread> threads;
      for (size_t party = 0; party < kWriters + kReaders; ++party) {
        const auto apart = [&, party] { contest.take_part(Client(pool, flags), party); };
        if (how == Apart::kProcesses) {
          processes.emplace_back(apart);
        } else if (how == Apart::kClients) {
          threads.emplace_back(apart);
        } else {
          threads.emplace_back([&, party] { contest.take_part(host, party); });
        }
      }
      for (std::thread& thread : threads) thread.join();
      for (Child& process : processes) process.join();
      contest.expect_progress();
    }
  }
}

TEST_P(WholeWrites, AreAllThatAReaderSees) {
  hold_contests(GetParam(), 0, {64, 1000, 4 * kKiB, 64 * kKiB, kMiB});
}

TEST_P(WholeWrites, AreSoWithCopyThreadsToo) { hold_contests(GetParam(), ARCKFS_DELEGATE, {kMiB}); }

}  // namespace
}  // namespace arckfs_test
