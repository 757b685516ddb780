// What files and directories promise where tmpfs is no guide, or a random run would rarely look.
#include <algorithm>
#include <set>

#include "tests/library/fixture.h"

namespace arckfs_test {
namespace {

using Files = TwoClients;

TEST_F(Files, HolesTakeNoRoomAndSeekingFindsThem) {
  const arck::File file = one.create("f", "head");
  write_at(file, 200 * kGiB, "tail");
  ASSERT_OK(file.truncate(300 * kGiB));
  for (const Client* client : {&one, &two}) {
    const arck::File seen = client->open("f");
    EXPECT_LT(seen.stat()->st_blocks * 512, 64 * kKiB);
    EXPECT_EQ(seen.lseek(0, SEEK_HOLE).value(), 4 * kKiB);
    EXPECT_EQ(seen.lseek(4 * kKiB, SEEK_DATA).value(), 200 * kGiB);
    EXPECT_FAILS(seen.lseek(201 * kGiB, SEEK_DATA), ENXIO);
    EXPECT_FAILS(seen.lseek(300 * kGiB, SEEK_HOLE), ENXIO);
    EXPECT_EQ(read_at(seen, 200 * kGiB - 2, 8), std::string("\0\0tail\0\0", 8));
  }
}

TEST_F(Files, ReusedPagesShowNothingOfTheirPast) {
  for (const Client* next : {&one, &two}) {
    one.create("old", pattern(1, 8 * kMiB));
    ASSERT_OK(one.root().unlink("old", 0));
    const arck::File file = next->create("new");
    std::string expected(4 * kMiB, '\0');
    for (size_t at = 100; at < expected.size(); at += 4 * kKiB) {
      write_at(file, static_cast<off_t>(at), "x");
      expected[at] = 'x';
    }
    ASSERT_OK(file.truncate(4 * kMiB));
    EXPECT_TRUE(contents(file) == expected);
  }
}

TEST_F(Files, RenamingOneThatWasHandedOffMovesItsChangeTime) {
  const auto changed = [](const Client& client, const char* path) {
    const timespec time = client.stat(path).st_ctim;
    return std::pair(time.tv_sec, time.tv_nsec);
  };
  one.create("old");
  const auto before = changed(two, "old");
  wait_until([&] {
    one.create("clock").truncate(1).value();
    return changed(one, "clock") > before;
  });
  one.root().rename("old", one.root(), "new").value();
  EXPECT_GT(changed(one, "new"), before);
  EXPECT_GT(changed(two, "new"), before);
}

TEST_F(Files, ReadingLeavesTheAccessTime) {
  one.create("f", "text");
  ASSERT_OK(one.root().utimens("f", {5, 0}, {9, 0}));
  EXPECT_EQ(two.read("f"), "text");
  EXPECT_EQ(two.stat("f").st_atim.tv_sec, 5);
}

TEST_F(Files, SpecialFilesOpenOnlyAsPaths) {
  for (const mode_t type : {S_IFIFO, S_IFSOCK}) {
    ASSERT_OK(one.root().mknod("special", type | 0600));
    EXPECT_FAILS(two.root().open("special", O_RDWR), ENXIO);
    EXPECT_EQ(two.open("special", O_PATH).stat()->st_mode, type | 0600);
    ASSERT_OK(two.root().unlink("special"));
  }
}

TEST_F(Files, PunchingAHoleGivesItsRoomBackEvenInAFullPool) {
  const int64_t size = fill(one, "f");
  const arck::File file = two.open("f");
  const std::string before = read_at(file, 0, 100);
  ASSERT_OK(file.fallocate(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 100, INT64_MAX - 100));
  EXPECT_EQ(file.stat()->st_size, size);
  EXPECT_EQ(one.open("f").lseek(0, SEEK_HOLE).value(), 4 * kKiB);
  EXPECT_EQ(read_at(one.open("f"), 0, 5000), before + std::string(4900, '\0'));
  EXPECT_GT(free_bytes(one), size * 9 / 10);
}

TEST_F(Files, WhatIsNotOfferedIsRefused) {
  constexpr int kUnknownFlag = 1 << 30;
  const arck::File file = one.create("f", "text");
  const arck::File& root = one.root();
  char byte = 0;
  const std::array parts{iovec{&byte, 1}};
  EXPECT_FAILS(root.open(".", O_TMPFILE | O_RDONLY), EINVAL);
  EXPECT_FAILS(file.fallocate(FALLOC_FL_PUNCH_HOLE, 0, 1), EOPNOTSUPP);
  EXPECT_FAILS(file.preadv(parts, 0, kUnknownFlag), EOPNOTSUPP);
  EXPECT_FAILS(file.pwritev(parts, 0, kUnknownFlag), EOPNOTSUPP);
  EXPECT_FAILS(file.lseek(0, 99), EINVAL);
  EXPECT_FAILS(file.flock(0), EINVAL);
  EXPECT_FAILS(file.lock(F_GETFL, range(F_RDLCK)), EINVAL);
  EXPECT_FAILS(root.rename("f", root, "f", RENAME_EXCHANGE | RENAME_NOREPLACE), EINVAL);
  EXPECT_FAILS(root.link("f", root, "g", kUnknownFlag), EINVAL);
  EXPECT_FAILS(root.unlink("f", kUnknownFlag), EINVAL);
  EXPECT_FAILS(root.stat("f", kUnknownFlag), EINVAL);
  EXPECT_FAILS(root.access("f", kUnknownFlag), EINVAL);
  EXPECT_FAILS(root.chmod("f", 0, kUnknownFlag), EINVAL);
  EXPECT_FAILS(root.chown("f", geteuid(), getegid(), kUnknownFlag), EINVAL);
  EXPECT_FAILS(root.utimens("f", {0, 1'000'000'000}, {0, 0}), EINVAL);
  EXPECT_EQ(two.list("/"), Names{"f"});
  EXPECT_EQ(two.read("f"), "text");
}

TEST_F(Files, APathFollowsRenamesByAnyone) {
  one.mkdir("a");
  one.mkdir("a/b");
  const arck::File dir = one.open("a/b", O_RDONLY);
  const arck::File file = one.create("a/b/f");
  EXPECT_EQ(one.root().path().value(), "/");
  EXPECT_EQ(file.path().value(), "/a/b/f");

  ASSERT_OK(two.root().rename("a/b", two.root(), "c"));
  ASSERT_OK(two.root().rename("c/f", two.root(), "c/g"));
  EXPECT_EQ(dir.path().value(), "/c");
  EXPECT_EQ(file.path().value(), "/c/g");
  std::array<char, 5> room{};
  EXPECT_EQ(arckfs_path(file.get(), room.data(), 4), -ERANGE);
  EXPECT_EQ(arckfs_path(file.get(), room.data(), 5), 4);

  ASSERT_OK(two.root().unlink("c/g"));
  EXPECT_FAILS(file.path(), ENOENT);
}

TEST_F(Files, AnOpenFileOutlivesItsNameAndItsDirectory) {
  one.mkdir("d");
  const arck::File file = one.create("d/f", "before");
  ASSERT_OK(two.root().unlink("d/f"));
  ASSERT_OK(two.root().unlink("d", AT_REMOVEDIR));
  two.create("other", pattern(1, kMiB));
  write_at(file, 6, " and after");
  EXPECT_EQ(contents(file), "before and after");
  EXPECT_EQ(file.stat()->st_nlink, 0U);
}

TEST_F(Files, AListingResumesFromAnyOffsetWhileOtherNamesChange) {
  std::set<std::string> lasting;
  for (size_t i = 0; i < 300; ++i) {
    one.create(*lasting.insert(std::to_string(i) + std::string(i % 200, 'n')).first);
    one.create("passing" + std::to_string(i));
  }
  std::multiset<std::string> seen;
  off_t offset = 0;
  for (int turn = 0;; ++turn) {
    const arck::File dir = two.open("/", O_RDONLY);
    ASSERT_OK(dir.lseek(offset));
    const std::vector<arck::Entry> batch = dir.readdir().value();
    if (batch.empty()) break;
    for (size_t i = 0; i < std::min<size_t>(batch.size(), 7); ++i) {
      if (lasting.contains(batch[i].name)) seen.insert(batch[i].name);
      offset = batch[i].next;
    }
    ASSERT_OK(one.root().unlink("passing" + std::to_string(turn)));
    one.create("new" + std::to_string(turn));
  }
  EXPECT_TRUE(std::ranges::equal(seen, lasting));
}

TEST_F(Files, AListingNeedsRoomForOneEntry) {
  uint64_t room = 0;
  EXPECT_EQ(arckfs_readdir(one.root().get(), &room, sizeof(room)), -EINVAL);
}

}  // namespace
}  // namespace arckfs_test
