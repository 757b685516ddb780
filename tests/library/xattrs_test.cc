// Extended attributes: their limits, and their room. The differential test has their rules.
#include <sys/xattr.h>

#include <arckfs/zerocopy.hpp>

#include "tests/library/fixture.h"

namespace arckfs_test {
namespace {

using Xattrs = TwoClients;

TEST_F(Xattrs, AreAnyBytesAndFollowTheFileToAnotherClient) {
  one.mkdir("d");
  one.create("d/f", "text");
  const std::string value("\0\xff\n", 3);
  for (const char* path : {"d", "d/f"}) {
    ASSERT_OK(one.root().setxattr(path, "user.\xff", value));
    ASSERT_OK(two.root().setxattr(path, "user.empty", ""));
    EXPECT_EQ(one.root().listxattr(path).value(), (Names{"user.\xff", "user.empty"}));
    EXPECT_EQ(two.root().getxattr(path, "user.\xff").value(), value);
  }
  ASSERT_OK(one.open("d/f").truncate(0));
  EXPECT_EQ(two.root().getxattr("d/f", "user.\xff").value(), value);
}

TEST_F(Xattrs, PastALimitNothingChanges) {
  const arck::File& root = one.root();
  one.create("f");
  const std::string most(4096 - 5, 'v');
  ASSERT_OK(root.setxattr("f", "user.a", most));
  EXPECT_FAILS(root.setxattr("f", "user.a", most + 'v'), ENOSPC);
  EXPECT_FAILS(root.setxattr("f", "user.b", ""), ENOSPC);
  EXPECT_FAILS(root.setxattr("f", "user.a", std::string(65537, 'v')), E2BIG);
  EXPECT_FAILS(root.setxattr("f", "user." + std::string(251, 'n'), ""), ERANGE);
  EXPECT_FAILS(root.setxattr("f", "user.", ""), EINVAL);
  EXPECT_FAILS(root.setxattr("f", "security.capability", ""), EOPNOTSUPP);
  EXPECT_FAILS(root.setxattr("f", "user.a", "", XATTR_CREATE << 2), EINVAL);
  EXPECT_TRUE(two.root().getxattr("f", "user.a").value() == most);
}

TEST_F(Xattrs, LeaveASnapshotAlone) {
  const arck::File file = one.create("f", "text");
  ASSERT_OK(one.root().setxattr("f", "user.a", "old"));
  const arck::Snapshot snapshot = arck::Snapshot::peek(file, 0, 4).value();
  ASSERT_OK(two.root().setxattr("f", "user.a", "new"));
  EXPECT_EQ(one.root().getxattr("f", "user.a").value(), "new");
  EXPECT_EQ(snapshot.text(), "text");
}

TEST_F(Xattrs, GiveTheirRoomBack) {
  one.create("keeps the directory's page");
  const int64_t before = free_bytes(one);
  for (int round = 0; round < 40; ++round) {
    one.create("f");
    for (const char* value : {"first", "second"}) {
      const Client other(pool);  // which ends, and so keeps no unused pages
      ASSERT_OK((round % 2 == 0 ? one : other).root().setxattr("f", "user.a", value));
    }
    ASSERT_OK(one.root().unlink("f"));
  }
  ASSERT_OK(one.root().commit());
  EXPECT_GT(free_bytes(one), before - 30 * 4 * kKiB);
}

}  // namespace
}  // namespace arckfs_test
