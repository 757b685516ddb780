// Races on the contents of one file.
#include <sys/file.h>

#include <algorithm>
#include <numeric>

#include "tests/library/concurrent/race.h"

namespace arckfs_test {
namespace {

using DataRace = Race;
INSTANTIATE_TEST_SUITE_P(Between, DataRace, Race::both_ways(), Race::names());

std::string line_of(int racer, int number) {
  const auto padding = static_cast<size_t>(number * 61 % 700);
  return std::to_string(racer) + ' ' + std::to_string(number) + std::string(padding, '.');
}

TEST_P(DataRace, AppendsAreWholeAndInOrder) {
  const int lines = rounds(2000);
  race([&](const Client& client, int racer) {
    const arck::File log = client.open("log", O_WRONLY | O_CREAT | O_APPEND);
    for (int i = 0; i < lines; ++i) write_next(log, line_of(racer, i) + '\n');
  });
  std::array<int, kRacers> counts{};
  std::istringstream text(witness().read("log"));
  for (std::string line; std::getline(text, line);) {
    const int racer = std::stoi(line);
    ASSERT_EQ(line, line_of(racer, counts.at(static_cast<size_t>(racer))++));
  }
  for (const int count : counts) EXPECT_EQ(count, lines);
}

TEST_P(DataRace, WritesToNeighbouringBytesAllSurvive) {
  // Stripes that share lines, then pages, then index pages, in a file that grows meanwhile.
  for (const size_t stripe : {5, 1500, 300'000}) {
    const size_t stripes = std::min<size_t>(rounds(4000), 12 * kMiB / stripe);
    const std::string last = pattern(2, stripe * stripes);
    race([&](const Client& client, int racer) {
      const arck::File file = client.open(std::to_string(stripe), O_RDWR | O_CREAT);
      for (const std::string& whole : {pattern(1, last.size()), last}) {
        line_up();
        for (auto i = static_cast<size_t>(racer); i < stripes; i += kRacers) {
          const std::string part = whole.substr(i * stripe, stripe);
          write_at(file, static_cast<off_t>(i * stripe), part);
          ASSERT_TRUE(read_at(file, static_cast<off_t>(i * stripe), stripe) == part);
        }
      }
    });
    EXPECT_TRUE(witness().read(std::to_string(stripe)) == last) << stripe;
  }
}

TEST_P(DataRace, ATruncatedFileNeverShowsAnothersBytes) {
  constexpr size_t kBytes = 70'000;
  host().create("f");
  race([&](const Client& client, int racer) {
    const arck::File file = client.open("f");
    for (int i = 0; i < rounds(600); ++i) {
      if (racer == 0) {
        write_at(file, 0, std::string(kBytes, 'f'));
        ASSERT_OK(file.truncate(0));
      } else if (racer == 1) {
        client.create("other", std::string(kBytes, 'o'));
      } else {
        const std::string seen = read_at(file, 0, 2 * kBytes);
        ASSERT_TRUE(seen.empty() || seen == std::string(kBytes, 'f')) << seen.size() << " bytes";
      }
    }
  });
}

TEST_P(DataRace, ALeaseLostInMidUseGivesNoStaleResult) {
  host().mkdir("d");
  host().create("d/f", "0");
  std::atomic<int> written = 0;
  std::atomic<bool> finished = false;
  const Client rival = witness();
  race([&](const Client& client, int racer) {
    if (racer == 0) {
      const std::shared_ptr<void> finish(nullptr, [&](void*) { finished = true; });
      for (int i = 1; i <= rounds(1000); ++i) {
        const Client& writer = i % 3 == 0 ? rival : client;
        writer.create("d/" + std::to_string(i));
        write_at(writer.open("d/f"), 0, std::to_string(i));
        written = i;
      }
    }
    while (!finished) {
      const int least = written;
      const arck::File file = client.open("d/f");
      if (racer == 1) {
        ASSERT_OK(file.commit());
        ASSERT_OK(client.open("d", O_RDONLY).commit());
      }
      ASSERT_GE(std::stoi(read_at(file, 0, 20)), least);
      ASSERT_TRUE(least == 0 || client.exists("d/" + std::to_string(least)));
    }
  });
}

TEST_P(DataRace, ALockProtectsACounter) {
  const int turns = rounds(200);
  host().create("by fcntl", "0");
  host().create("by flock", "0");
  const auto add_one = [](const arck::File& file) {
    write_at(file, 0, std::to_string(std::stoi(contents(file)) + 1));
  };
  race([&](const Client& client, int) {
    const arck::File by_fcntl = client.open("by fcntl");
    for (int i = 0; i < turns; ++i) {
      ASSERT_OK(by_fcntl.lock(F_OFD_SETLKW, range(F_WRLCK)));
      add_one(by_fcntl);
      ASSERT_OK(by_fcntl.lock(F_OFD_SETLK, range(F_UNLCK)));
      const arck::File by_flock = client.open("by flock");
      ASSERT_OK(by_flock.flock(LOCK_EX));
      add_one(by_flock);
    }
  });
  EXPECT_EQ(witness().read("by fcntl"), std::to_string(kRacers * turns));
  EXPECT_EQ(witness().read("by flock"), std::to_string(kRacers * turns));
}

TEST_P(DataRace, ReadsAtASharedOffsetEachGetTheirOwnBytes) {
  std::vector<int> numbers(static_cast<size_t>(rounds(20000)));
  std::iota(numbers.begin(), numbers.end(), 0);
  const arck::File file = host().create("f");
  ASSERT_OK(file.pwrite(numbers.data(), numbers.size() * sizeof(int), 0));
  std::vector<std::atomic<int>> times_read(numbers.size());
  race([&](const Client& client, int racer) {
    for (int number = 0; file.read(&number, sizeof(number)).value() > 0;) {
      ++times_read.at(static_cast<size_t>(number));
      if (racer == 0 && number % 100 == 0) {
        ASSERT_OK(client.open("f").pwrite(numbers.data(), sizeof(int), 0));
      }
    }
  });
  EXPECT_EQ(std::count(times_read.begin(), times_read.end(), 1), std::ssize(numbers));
}

}  // namespace
}  // namespace arckfs_test
