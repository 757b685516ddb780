// Stores through a mapping move the file's times, outlast a dead writer, and leak no space.
#include <arckfs/mman.hpp>
#include <chrono>
#include <thread>

#include "tests/library/fixture.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

constexpr int64_t kLongAgo = 1000;

struct MappedStores : TwoClients, testing::WithParamInterface<int64_t> {
  static arck::Mapping map_all(const arck::File& file) {
    return arck::Mapping::map(file, 0, file.stat()->st_size).value();
  }
  static void set_back(const arck::File& file) {
    const std::array<timespec, 2> times{{{kLongAgo, 0}, {kLongAgo, 0}}};
    ASSERT_EQ(arckfs_utimens(file.get(), "", times.data(), AT_EMPTY_PATH), 0);
  }
  // To a client that holds a lease already, as to the mapper.
  bool has_moved() const {
    const bool moved = two.stat("f").st_mtim.tv_sec != kLongAgo;
    EXPECT_EQ(one.stat("f").st_mtim.tv_sec != kLongAgo, moved);
    return moved;
  }

  const arck::File file = one.create("f", pattern(1, GetParam()));
};

INSTANTIATE_TEST_SUITE_P(Of, MappedStores, testing::Values(8 * kKiB, 2 * kMiB, 20 * kMiB),
                         named({"ASmallFile", "ALargerOne", "OneTooLargeToWatch"}));

TEST_P(MappedStores, MoveTheTimeByAnySync) {
  const arck::Mapping mapping = map_all(file);
  const arck::File theirs = two.open("f", O_RDONLY);
  const std::vector<std::function<int()>> syncs{
      [&] { return arckfs_msync(mapping.data(), 1, MS_SYNC); },
      [&] { return arckfs_msync(mapping.data(), 1, MS_ASYNC); },
      [&] { return arckfs_fsync(file.get()); }, [&] { return arckfs_fsync(theirs.get()); },
      [&] { return arckfs_sync(two.pool().get()); }};
  for (const auto& sync : syncs) {
    set_back(file);
    ASSERT_FALSE(has_moved());
    ++mapping.data()[5000];
    ASSERT_EQ(sync(), 0);
    EXPECT_TRUE(has_moved()) << &sync - syncs.data();
  }
}

TEST_P(MappedStores, MoveTheTimeAsAnyPartIsUnmapped) {
  arck::Mapping mapping = map_all(file);
  set_back(file);
  ++mapping.data()[0];
  ASSERT_EQ(arckfs_munmap(mapping.data(), 4096), 0);
  EXPECT_TRUE(has_moved());
  set_back(file);
  ++mapping.data()[5000];
  const size_t bytes = mapping.size();
  ASSERT_EQ(arckfs_munmap(static_cast<char*>(mapping.release()) + 4096, bytes - 4096), 0);
  EXPECT_TRUE(has_moved());
}

TEST_P(MappedStores, HaveMovedTheTimeOnceTheirProcessIsDead) {
  const Event mapped;
  const Event watched;
  const Event stored;
  Child child([&] {
    const arck::Mapping mapping = map_all(file);
    set_back(file);
    mapped.set();
    watched.wait();
    ++mapping.data()[5000];
    stored.set();
    pause();
  });
  mapped.wait(child);
  EXPECT_FALSE(has_moved());
  watched.set();
  stored.wait(child);
  child.kill();
  EXPECT_TRUE(has_moved());
}

TEST_P(MappedStores, LeaveATimeThatWasSetAfterThem) {
  {
    const arck::Mapping mapping = map_all(file);
    ++mapping.data()[0];
    write_at(file, 1, "under a write lease");
    set_back(file);
    EXPECT_OK(mapping.msync());
  }
  EXPECT_FALSE(has_moved());
}

using Mapped = TwoClients;

TEST_F(Mapped, AFileThatIsOnlyReadKeepsItsTimes) {
  const arck::File file = one.create("f", pattern(1, 2 * kMiB));
  file.truncate(3 * kMiB).value();
  MappedStores::set_back(file);
  EXPECT_OK(MappedStores::map_all(file).msync());
  in_child([&] { static_cast<void>(MappedStores::map_all(file).release()); });
  EXPECT_EQ(two.stat("f").st_mtim.tv_sec, kLongAgo);
}

TEST_F(Mapped, AStoreThatUndoesAWriteMovesTheTime) {
  const arck::File file = one.create("f", "clean");
  const arck::Mapping mapping = MappedStores::map_all(two.open("f"));
  write_at(file, 0, "dirty");
  const timespec written = file.stat()->st_mtim;
  std::this_thread::sleep_for(std::chrono::milliseconds(25));  // past a tick of the clock
  std::string_view("clean").copy(mapping.data(), 5);
  ASSERT_OK(mapping.msync());
  const timespec stored = file.stat()->st_mtim;
  EXPECT_NE(std::pair(stored.tv_sec, stored.tv_nsec), std::pair(written.tv_sec, written.tv_nsec));
}

TEST_F(Mapped, PunchingNeedsNoRoomForWhatItPunches) {
  const arck::File file = one.create("f", pattern(1, 40 * kMiB));
  const arck::Mapping mapping = MappedStores::map_all(two.open("f"));
  ASSERT_OK(file.fallocate(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, 1, 40 * kMiB - 2));
  EXPECT_EQ(mapping.text().find_first_not_of('\0', 1), 40 * kMiB - 1);
}

TEST_F(Mapped, AKilledWriteIsWholeOrAbsentAndSparesLaterStores) {
  constexpr size_t kBytes = 256 * kKiB;
  const std::string mine = "8 bytes!";
  Random random(test_seed());
  const arck::File file = one.create("f", std::string(kBytes, 'a'));
  const arck::Mapping mapping = MappedStores::map_all(file);
  for (int round = 0; round < 40; ++round) {
    const Event writing;
    Child child([&] {
      const std::array fillings{std::string(kBytes, 'a'), std::string(kBytes, 'b')};
      for (size_t turn = 0;; ++turn, writing.set()) write_at(file, 0, fillings.at(turn % 2));
    });
    writing.wait(child);
    std::this_thread::sleep_for(std::chrono::microseconds(random.below(2000)));
    child.kill();
    const size_t at = random.below(kBytes / 8) * 8;
    mine.copy(mapping.data() + at, mine.size());
    ASSERT_OK(mapping.msync());
    std::string found = two.read("f");
    ASSERT_EQ(found.substr(at, 8), mine);
    found.erase(at, 8);
    ASSERT_EQ(found.find_first_not_of(found[0]), found.npos);
  }
}

struct Cut : TwoClients {
  // statvfs() waits for whatever is being freed.
  int64_t bytes_held() const {
    free_bytes(two);
    return two.stat("f").st_blocks * S_BLKSIZE;
  }
  // As a pool that is short of space, or a tenth of a second, also would.
  void unmap() {
    mapping = {};
    ASSERT_OK(two.root().commit());
  }

  const std::string data = pattern(1, 4 * kMiB);
  const arck::File file = one.create("f", data);
  arck::Mapping mapping = arck::Mapping::map(two.open("f"), 0, 4096, PROT_READ).value();
};

TEST_F(Cut, PagesAreFreedWithTheLastMapping) {
  file.truncate(3 * kMiB).value();
  file.fallocate(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, 0, kMiB).value();
  write_at(file, 0, "back");
  ASSERT_OK(two.root().commit());
  EXPECT_EQ(bytes_held(), 4 * kMiB);
  unmap();
  EXPECT_EQ(bytes_held(), 2 * kMiB + 4096);
  EXPECT_TRUE(contents(file) == "back" + std::string(kMiB - 4, '\0') + data.substr(kMiB, 2 * kMiB));
}

TEST_F(Cut, PagesThatAreAllocatedAgainStay) {
  file.truncate(0).value();
  file.fallocate(FALLOC_FL_KEEP_SIZE, 2 * kMiB, kMiB).value();
  write_at(file, 0, std::string(kMiB, '\0'));
  unmap();
  EXPECT_EQ(bytes_held(), 2 * kMiB);
}

TEST_F(Cut, PagesThatAreAllocatedJustAfterTheUnmappingStay) {
  const arck::File theirs = two.open("f");
  file.truncate(0).value();
  mapping = {};
  theirs.fallocate(FALLOC_FL_KEEP_SIZE, 0, kMiB).value();
  unmap();
  EXPECT_EQ(bytes_held(), kMiB);
}

TEST_F(Cut, PagesAreFreedWhenTheLastMapperDies) {
  const Event forked;
  Child child([&] {
    forked.set();
    pause();
  });
  forked.wait(child);
  one.create("f");
  unmap();
  EXPECT_EQ(bytes_held(), 4 * kMiB);
  child.kill();
  wait_until([&] { return bytes_held() == 0; });
}

}  // namespace
}  // namespace arckfs_test
