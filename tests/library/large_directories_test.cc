// Adopted directories that have a name index, and whose writers copy their pages.
#include <atomic>
#include <set>
#include <thread>

#include "tests/library/fixture.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

// Of one to five lines.
std::string name_of(uint64_t number) {
  return std::to_string(number) + std::string(number % 5 * 56, 'n');
}

void make(const arck::File& directory, const std::string& name) {
  directory.open(name, O_CREAT | O_EXCL | O_WRONLY, 0644).value();
}

struct LargeDirectories : TwoClients {
  LargeDirectories() {
    one.mkdir("d");
    directories = {one.open("d", O_RDONLY), two.open("d", O_RDONLY)};
  }

  std::array<arck::File, 2> directories;
};

// The names grow and shrink in waves, so the index is rebuilt at several sizes.
TEST_F(LargeDirectories, KeepEveryChangeAcrossHandOffs) {
  constexpr uint64_t kNames = 1500;
  Random random(test_seed());
  std::set<std::string> names;
  one.create("target");
  for (uint64_t step = 0; step < scaled(on_device() ? 1500 : 12'000, 500'000); ++step) {
    const size_t who = step / 23 % 2;
    const arck::File& directory = directories[who];
    const std::string name = name_of(random.below(kNames));
    const std::string other = name_of(random.below(kNames));
    const bool grows = step / 6000 % 2 == 0;
    ASSERT_EQ(directory.stat(name).error(), names.contains(name) ? 0 : ENOENT) << step;
    if (!names.contains(name)) {
      if (!grows) continue;
      if (random.one_in(8)) {
        ASSERT_OK((who == 0 ? one : two).root().link("target", directory, name));
      } else {
        make(directory, name);
      }
      names.insert(name);
    } else if (!grows || random.one_in(4)) {
      ASSERT_OK(directory.unlink(name));
      names.erase(name);
    } else if (!names.contains(other) || directory.stat(other)->st_nlink == 1) {
      ASSERT_OK(directory.rename(name, directory, other));
      names.erase(name);
      names.insert(other);
    }
  }
  EXPECT_EQ(one.list("d"), Names(names.begin(), names.end()));
}

TEST_F(LargeDirectories, LoseNoThreadsNameToACopy) {
  constexpr uint64_t kThreads = 4;
  constexpr uint64_t kEach = 100;
  const uint64_t seed = test_seed();
  const arck::File& directory = directories[0];
  for (uint64_t number = 0; number < kThreads * kEach; ++number) make(directory, name_of(number));
  std::atomic<int> running = kThreads;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (uint64_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      Random random(seed + thread);
      std::vector<bool> exists(kEach, true);
      for (uint64_t step = 0; step < scaled(on_device() ? 200 : 3000, 200'000) && !HasFailure();
           ++step) {
        const uint64_t mine = random.below(kEach);
        const uint64_t other = random.below(kEach);
        const std::string name = name_of(mine * kThreads + thread);
        EXPECT_FAILS(directory.stat(name), exists[mine] ? 0 : ENOENT);
        if (!exists[mine]) {
          make(directory, name);
          exists[mine] = true;
        } else if (random.one_in(2)) {
          EXPECT_OK(directory.unlink(name));
          exists[mine] = false;
        } else {
          EXPECT_OK(directory.rename(name, directory, name_of(other * kThreads + thread)));
          exists[mine] = false;
          exists[other] = true;
        }
      }
      --running;
    });
  }
  while (running != 0) EXPECT_FAILS(directories[1].stat("absent"), ENOENT);
}

TEST_F(LargeDirectories, ReuseTheLinesOfRemovedNames) {
  for (uint64_t number = 0; number < 1000; ++number) make(directories[0], name_of(number * 5));
  int64_t room = 0;
  for (uint64_t round = 0; round < 6; ++round) {
    for (uint64_t number = 0; number < 500; ++number)
      ASSERT_OK(directories[1].unlink(name_of(number * 5)));
    for (uint64_t number = 0; number < 500; ++number) make(directories[0], name_of(number * 5));
    ASSERT_OK(directories[0].commit());
    free_bytes(two);  // which has it give its unused pages back
    if (round == 0) room = free_bytes(one);
  }
  EXPECT_GE(free_bytes(one), room - 16 * kKiB);
}

TEST(ALargeDirectory, OnAFullPoolCanBeRenamedInAndEmptied) {
  constexpr uint64_t kNames = 1000;
  const TempPool pool({.bytes = 16 * kMiB});
  const Client client(pool);
  client.mkdir("d");
  const arck::File directory = client.open("d", O_RDONLY);
  for (uint64_t number = 0; number < kNames; ++number) make(directory, name_of(number));
  fill(client, "filler");
  ASSERT_OK(directory.commit());
  for (uint64_t number = 0; number < kNames; number += 2) {
    ASSERT_OK(directory.rename(name_of(number), directory, name_of(number + 1)));
  }
  for (uint64_t number = 1; number < kNames; number += 2)
    ASSERT_OK(directory.unlink(name_of(number)));
  EXPECT_OK(client.root().unlink("d", AT_REMOVEDIR));
}

}  // namespace
}  // namespace arckfs_test
