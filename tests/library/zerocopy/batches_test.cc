// A batch is its writes in order and then its size, or nothing.
#include "tests/library/zerocopy/scene.h"

namespace arckfs_test {
namespace {

struct Batches : Scene {
  // On a new file, on an adopted one and on one with a snapshot. Each has a shadow, a hole, and
  // cut-off bytes past its end.
  void expect_done(const Edits& edits, off_t size = ARCKFS_KEEP_SIZE) const {
    for (const std::string_view kind : {"new", "adopted", "peeked"}) {
      SCOPED_TRACE(kind);
      const arck::File file = one.create("f", pattern(1, 2 * kPage));
      write_at(file, 3 * kPage, pattern(2, kPage));
      ASSERT_OK(file.truncate(kSize));
      if (kind == "adopted") file.commit().value();
      const std::string peeked = kind == "peeked" ? contents(file) : "";
      const arck::Snapshot snapshot = peek(file, 0, peeked.size());
      write_at(file, 70, pattern(3, 1000));
      const std::string expected = edited(contents(file), edits, size);

      ASSERT_OK(file.write_batch(ranges_of(edits), size));
      EXPECT_BYTES(contents(file), expected);
      const auto grown = static_cast<off_t>(expected.size() + 4 * kPage);
      ASSERT_OK(file.truncate(grown));
      EXPECT_BYTES(two.read("f"), edited(expected, {}, grown));
      EXPECT_BYTES(snapshot.text(), peeked);
      EXPECT_EQ(file.lseek(0, SEEK_CUR).value(), 0);
      ASSERT_OK(one.root().unlink("f"));
    }
  }

  static constexpr off_t kSize = 3 * kPage + 1001;
};

TEST_F(Batches, WriteRangesInAnyOrder) {
  expect_done({{3 * kPage + 5, "last"}, {0, "first"}, {kPage - 3, pattern(4, kPage + 500)}});
}

TEST_F(Batches, LetTheLaterOfOverlappingRangesWin) {
  expect_done({{100, pattern(4, 2 * kPage)}, {kPage - 1, "inside"}});
  expect_done({{kPage - 1, "covered"}, {100, pattern(4, 2 * kPage)}});
  expect_done({{60, "aaaaaaaa"}, {56, "bbbbbb"}, {66, "cccccc"}, {60, "d"}, {60, "e"}});
  expect_done({{kSize - 2, "across the end"}, {kSize + 1, "over it"}, {kSize - 9, "0123456789"}});
}

TEST_F(Batches, KeepWhatLiesBetweenRangesInOneLineOrPage) {
  expect_done({{129, "a"}, {131, "b"}, {190, "ccc"}, {1500, "d"}, {kPage - 1, "e"}});
  expect_done({{2 * kPage + 10, "in a hole"}, {2 * kPage + 30, "twice"}, {3 * kPage - 1, "!"}});
  expect_done({{kSize - 3, "a"}, {kSize + 3, "b"}, {kSize + 500, "c"}});
  expect_done({{6 * kPage + 1, "far"}, {6 * kPage + 2000, "out"}});
}

TEST_F(Batches, GrowTheFileWithZeros) {
  expect_done({{5, "text"}}, kSize + 1);
  expect_done({{5, "text"}, {5 * kPage, "more"}}, 9 * kPage + 1);
  expect_done({}, 5 * kPage);
}

TEST_F(Batches, ShrinkTheFile) {
  expect_done({{5, "text"}, {kPage, "ends it"}}, kPage + 7);
  expect_done({{2 * kPage + 5, "in a hole"}}, 2 * kPage + 100);
  expect_done({{0, pattern(4, kPage)}}, kPage);
  expect_done({}, 0);
}

TEST_F(Batches, IgnoreEmptyRanges) {
  expect_done({});
  expect_done({{10, ""}, {20, "text"}, {kMiB, ""}});
}

TEST_F(Batches, ShareNewIndexPagesBetweenRanges) {
  expect_done({{512 * kKiB - 1, "ab"}, {600 * kKiB, "c"}, {3 * kMiB, "d"}, {2 * kMiB, "e"}});
  const arck::File file = one.create("far");
  ASSERT_OK(file.write_batch({{200 * kGiB, "a", 1}, {200 * kGiB + kMiB, "b", 1}, {kGiB, "c", 1}}));
  const arck::File seen = two.open("far");
  EXPECT_EQ(
      read_at(seen, 200 * kGiB, 1) + read_at(seen, 200 * kGiB + kMiB, 9) + read_at(seen, kGiB, 1),
      "abc");
}

TEST_F(Batches, MayHaveThousandsOfRanges) {
  Edits edits;
  for (int i = 0; i < 5000; ++i) edits.push_back({i * 7919 % (3 * kMiB), pattern(i, 1 + i % 90)});
  const std::string original = pattern(1, 2 * kMiB);
  ASSERT_OK(one.create("f", original).write_batch(ranges_of(edits)));
  EXPECT_BYTES(two.read("f"), edited(original, edits));
}

TEST_F(Batches, GiveBackWhatTheyCutOff) {
  const int64_t empty = room(two);
  ASSERT_OK(one.create("f", pattern(1, 4 * kMiB)).write_batch({{0, "text", 4}}, 4));
  EXPECT_EQ(one.stat("f").st_blocks, kPage / 512);
  EXPECT_GT(room(two), empty - 256 * kKiB);
}

TEST_F(Batches, MoveTheModificationTime) {
  const arck::File file = one.create("f", "text");
  ASSERT_OK(one.root().utimens("f", {1, 0}, {1, 0}));
  ASSERT_OK(file.write_batch({{0, "n", 1}}));
  EXPECT_GT(two.stat("f").st_mtim.tv_sec, 1);
}

TEST_F(Batches, InAFullPoolOverwriteOrChangeNothing) {
  const std::string original = pattern(1, kMiB);
  const arck::File file = one.create("f", original);
  fill(two, "ballast");
  const Edits growing{{0, "fits"}, {kMiB, pattern(2, 2 * kMiB)}};
  EXPECT_FAILS(file.write_batch(ranges_of(growing)), ENOSPC);
  EXPECT_BYTES(two.read("f"), original);
  const Edits inside{{0, "fits"}, {kPage, pattern(2, 512 * kKiB)}};
  EXPECT_OK(file.write_batch(ranges_of(inside), kMiB - 1));
  EXPECT_BYTES(two.read("f"), edited(original, inside, kMiB - 1));
}

TEST_F(Batches, WithOneBadArgumentChangeNothing) {
  const arck::File file = one.create("f", "old");
  const arckfs_range good{0, "new", 3};
  const off_t too_far = 16 * kKiB * kGiB;
  EXPECT_FAILS(file.write_batch({good, {-1, "x", 1}}), EINVAL);
  EXPECT_FAILS(file.write_batch({good, {3, "x", 1}}, 3), EINVAL);
  EXPECT_FAILS(file.write_batch({good}, -2), EINVAL);
  EXPECT_FAILS(file.write_batch({good, {0, "x", kGiB}, {0, "x", kGiB}}), EINVAL);
  EXPECT_FAILS(file.write_batch({good, {0, "x", SIZE_MAX}}), EINVAL);
  EXPECT_FAILS(file.write_batch({good, {too_far, "x", 1}}), EFBIG);
  EXPECT_FAILS(file.write_batch({{0, "", 0}, good, {INT64_MAX - 1, "xyz", 3}}), EFBIG);
  EXPECT_FAILS(file.write_batch({good}, too_far), EFBIG);
  EXPECT_FAILS(one.open("f", O_WRONLY | O_APPEND).write_batch({good}), EINVAL);
  EXPECT_FAILS(one.open("f", O_RDONLY).write_batch({good}), EBADF);
  EXPECT_FAILS(one.open("f", O_PATH).write_batch({good}), EBADF);
  EXPECT_FAILS(one.root().write_batch({good}), EBADF);
  EXPECT_FAILS(arck::File().write_batch({good}), EBADF);
  EXPECT_EQ(two.read("f"), "old");
}

}  // namespace
}  // namespace arckfs_test
