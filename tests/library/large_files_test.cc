// Adopted files with so many index pages that their writers copy those.
#include <arckfs/mman.hpp>
#include <arckfs/zerocopy.hpp>
#include <atomic>
#include <map>
#include <thread>

#include "tests/library/fixture.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

constexpr int64_t kPage = 4 * kKiB;
constexpr int kPunch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
// Where the leaves begin, the branches, and the branches of branches.
constexpr int64_t kLeaves = 512 * kKiB;
constexpr int64_t kBranches = kLeaves + 256 * kMiB;
constexpr int64_t kTop = kBranches + 128 * kGiB;

// A sparse file's bytes, by page.
struct Model {
  void write(int64_t offset, std::string_view data) {
    for (const char byte : data) {
      std::string& page = pages[offset / kPage];
      page.resize(kPage);
      page[offset++ % kPage] = byte;
    }
    size = std::max(size, offset);
  }
  void zero(int64_t from, int64_t to) {
    for (auto& [index, page] : pages) {
      const int64_t first = std::clamp(from - index * kPage, int64_t{0}, kPage);
      const int64_t end = std::clamp(to - index * kPage, first, kPage);
      std::fill(page.begin() + first, page.begin() + end, '\0');
    }
  }
  void expect_in(const arck::File& file) const {
    ASSERT_EQ(file.stat()->st_size, size);
    for (const auto& [index, page] : pages) {
      const int64_t bytes = std::clamp(size - index * kPage, int64_t{0}, kPage);
      ASSERT_TRUE(read_at(file, index * kPage, kPage) == page.substr(0, bytes)) << "page " << index;
    }
  }

  std::map<int64_t, std::string> pages;
  int64_t size = 0;
};

using LargeFiles = TwoClients;

TEST_F(LargeFiles, KeepEveryChangeAcrossHandOffs) {
  Random random(test_seed());
  const std::array files{one.create("f"), two.open("f")};
  Model model;
  const auto write = [&](const arck::File& file, int64_t offset, size_t bytes) {
    const std::string data = pattern(random.next(), bytes);
    write_at(file, offset, data);
    model.write(offset, data);
  };
  const auto place = [&] {
    const int64_t leaf =
        random.pick({kLeaves, kLeaves, kBranches - 2 * kMiB, kBranches + kGiB - kMiB, kTop}) +
        kMiB * static_cast<int64_t>(random.below(6));
    return leaf +
           static_cast<int64_t>(random.one_in(2) ? random.below(4) * kPage
                                                 : random.below(4 * kPage)) -
           2 * kPage;
  };
  std::optional<arck::Snapshot> snapshot;
  std::string peeked;
  for (uint64_t step = 0; step < scaled(on_device() ? 200 : 1500, 50'000); ++step) {
    const arck::File& file = files[step / 7 % 2];
    const auto [from, to] = std::minmax({place(), place()});
    switch (random.below(12)) {
      case 0:
        ASSERT_OK(file.fallocate(kPunch, from, to - from + 1));
        model.zero(from, to + 1);
        break;
      case 1:
        if (!random.one_in(4)) break;
        ASSERT_OK(file.truncate(to));
        model.zero(to, INT64_MAX / 2);
        model.size = to;
        break;
      case 2:
        ASSERT_OK(file.fallocate(FALLOC_FL_KEEP_SIZE, from, 3 * kPage));
        break;
      case 3:
        if (snapshot) {
          ASSERT_TRUE(std::string_view(snapshot->data(), snapshot->size()) == peeked);
          snapshot.reset();
        } else if (random.one_in(3) && from < model.size) {
          peeked = read_at(file, from, 3 * kPage);
          snapshot = arck::Snapshot::peek(file, from, 3 * kPage).value();
        }
        break;
      case 4:
        write(file, model.size, random.between(1, 2 * kPage));
        break;
      default:
        write(file, from, random.between(1, random.pick<uint64_t>({100, 3 * kPage})));
    }
    if (step % 50 == 0) {
      ASSERT_NO_FATAL_FAILURE(model.expect_in(random.one_in(2) ? files[0] : files[1]));
    }
  }
  model.expect_in(files[0]);
}

// The threads share leaves, and so race to copy them, and to take them away.
TEST_F(LargeFiles, LoseNoThreadsWriteToACopy) {
  constexpr int kThreads = 4;
  constexpr int64_t kLeafCount = 12;
  const uint64_t seed = test_seed();
  const arck::File file = one.create("f");
  const arck::File rival = two.open("f");
  for (int64_t leaf = 0; leaf <= 2 * kLeafCount; ++leaf) write_at(file, kLeaves + leaf * kMiB, "x");
  ASSERT_OK(file.fallocate(kPunch, kLeaves, kLeafCount * kMiB));
  std::atomic<int> running = kThreads;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int64_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      Random random(seed + thread);
      std::vector<std::string> held(kLeafCount, std::string(kPage, '\0'));
      for (uint64_t step = 0; step < scaled(on_device() ? 200 : 3000, 200'000) && !HasFailure();
           ++step) {
        const auto leaf = static_cast<int64_t>(random.below(kLeafCount));
        const int64_t offset = kLeaves + leaf * kMiB + thread * 256 * kKiB;
        EXPECT_TRUE(read_at(file, offset, kPage) == held[leaf]);
        if (random.one_in(2)) {
          write_at(file, offset, held[leaf] = pattern(random.next(), kPage));
        } else {
          EXPECT_OK(file.fallocate(kPunch, offset, kPage));
          held[leaf].assign(kPage, '\0');
        }
      }
      --running;
    });
  }
  while (running != 0) EXPECT_OK(rival.stat());
}

TEST_F(LargeFiles, ThatAreMappedKeepTheirPages) {
  const arck::File file = one.create("f");
  for (int64_t leaf = 0; leaf < 12; ++leaf)
    write_at(file, kLeaves + leaf * kMiB, pattern(1, kPage));
  const arck::Mapping mapping =
      arck::Mapping::map(two.open("f"), kLeaves, kPage, PROT_READ).value();
  write_at(file, kLeaves, "new");
  write_at(file, kLeaves + kPage, "in a hole");
  EXPECT_EQ(std::string_view(mapping.data(), 3), "new");
  ASSERT_OK(file.fallocate(kPunch, 0, 4 * kMiB));
  EXPECT_EQ(mapping.data()[0], '\0');
  ASSERT_OK(file.truncate(kLeaves + 5 * kMiB + 10));
  EXPECT_EQ(read_at(two.open("f"), kLeaves + 5 * kMiB, 100), pattern(1, 10));
}

TEST(ASparseFile, ThatFillsThePoolCanBeChangedAndGivesAllItsRoomBack) {
  const TempPool pool({.bytes = 16 * kMiB});
  const Client client(pool);
  const arck::File file = client.create("sparse");
  const int64_t room = free_bytes(client);
  int64_t end = 0;
  while (file.pwrite("x", 1, end)) end += kMiB;
  ASSERT_GT(end, kGiB);
  ASSERT_OK(file.commit());
  for (int64_t offset = 0; offset < end; offset += kMiB) ASSERT_OK(file.pwrite("y", 1, offset));
  EXPECT_EQ(read_at(file, end - kMiB, 2), "y");
  EXPECT_FAILS(file.pwrite(pattern(0, kMiB).data(), kMiB, kGiB + kPage), ENOSPC);
  ASSERT_OK(file.fallocate(kPunch, 1, kGiB));
  ASSERT_OK(file.truncate(0));
  ASSERT_OK(file.commit());
  EXPECT_GE(free_bytes(client), room - 64 * kKiB);
}

// A whole checkpoint of the file would fit in the reserve, and leave no room for shadows.
TEST(ASparseFile, OfATrustGroupCanBeOverwrittenInAFullPool) {
  const TempPool pool({.bytes = 16 * kMiB});
  const Client member(pool, 0, "group");
  const arck::File file = member.create("sparse", pattern(0, kLeaves));
  for (int64_t leaf = 0; leaf < 300; ++leaf) write_at(file, kLeaves + leaf * kMiB, "x");
  const arck::File ballast = member.create("ballast");
  for (int64_t end = 0; ballast.fallocate(0, end, kPage);) end += kPage;
  ASSERT_OK(member.root().commit());
  write_at(file, 0, pattern(1, kLeaves));
  EXPECT_TRUE(read_at(file, 0, kLeaves) == pattern(1, kLeaves));
}

TEST(AQueueFile, TakesNoMoreRoomAsItAges) {
  const TempPool pool({.bytes = 16 * kMiB});
  const Client client(pool);
  const arck::File file = client.create("queue");
  const int64_t room = free_bytes(client);
  for (int64_t entry = 0; entry < 5000; ++entry) {
    ASSERT_OK(file.pwrite("x", 1, (entry + 20) * kMiB));
    ASSERT_OK(file.fallocate(kPunch, entry * kMiB, kMiB));
    if (entry % 100 == 0) file.commit().value();
  }
  ASSERT_OK(file.commit());
  EXPECT_GE(free_bytes(client), room - 256 * kKiB);
  EXPECT_EQ(file.stat()->st_blocks * 512, 20 * kPage);
}

}  // namespace
}  // namespace arckfs_test
