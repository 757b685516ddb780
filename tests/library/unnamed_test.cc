// Files made with O_TMPFILE. The differential test compares them with tmpfs's.
#include "tests/library/fixture.h"

namespace arckfs_test {
namespace {

using Unnamed = TwoClients;

TEST_F(Unnamed, IsSeenByNobodyUntilItIsLinkedOnce) {
  const arck::File file = one.open(".", O_TMPFILE | O_RDWR);
  write_next(file, "whole");
  EXPECT_EQ(two.list("."), Names{});
  ASSERT_OK(file.link("", one.root(), "f", AT_EMPTY_PATH));
  EXPECT_EQ(two.read("f"), "whole");
  ASSERT_OK(two.root().unlink("f"));
  EXPECT_FAILS(file.link("", one.root(), "f", AT_EMPTY_PATH), ENOENT);
}

TEST_F(Unnamed, MayBeLinkedByAForkedChild) {
  const arck::File file = one.open(".", O_TMPFILE | O_RDWR);
  write_next(file, "inherited");
  in_child([&] { EXPECT_OK(file.link("", one.root(), "f", AT_EMPTY_PATH)); });
  EXPECT_EQ(two.read("f"), "inherited");
}

TEST_F(Unnamed, GivesItsRoomBackOnCloseOrDeath) {
  const int64_t before = free_bytes(two);
  const std::string data(4 * kMiB, 'x');
  write_next(one.open(".", O_TMPFILE | O_RDWR), data);
  in_child([&] {
    const Client dying(pool);
    const arck::File file = dying.open(".", O_TMPFILE | O_RDWR);
    write_next(file, data);
    _exit(0);
  });
  EXPECT_GT(free_bytes(one), before - kMiB);
}

}  // namespace
}  // namespace arckfs_test
