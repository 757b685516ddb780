// A custom LibFS that lies to its library reaches no more than its user may.
#include <arckfs/libfs.h>

#include "tests/guest/attacks/intruder.h"

namespace arckfs_test {
namespace {

class HostileLibFs : public SharedPool {
 protected:
  void SetUp() override {
    run_as(kVictim, [&](const Intruder& victim) {
      victim.root().mkdir("private", 0700).value();
      victim.mkdir("private/inner");
      victim.create("private/secret", secrets());
      *page_ = victim.page_of(victim.create("private/inner/secret", secrets()));
      arckfs_node_of(victim.open("private/inner", O_PATH).get(), &*inner_);
    });
  }

  const Shared<uint32_t> page_;
  const Shared<arckfs_node> inner_;
};

TEST_F(HostileLibFs, AForgedCursorReadsNoSecret) {
  run_as(kAttacker, [&](const Intruder& client) {
    arckfs* const fs = client.pool().get();
    const uint32_t own = client.page_of(client.create("own", pattern(1, kPageBytes)));
    arckfs_node root{};
    arckfs_cursor cursor{};
    ASSERT_EQ(arckfs_node_of(client.root().get(), &root), 0);
    ASSERT_EQ(arckfs_cursor_find(fs, root, "own", 0, &cursor), 0);
    constexpr size_t kFirstEntry = 4;
    ASSERT_EQ(std::exchange(cursor.opaque[kFirstEntry], *page_), own);

    std::string seen(kPageBytes, '\0');
    EXPECT_EQ(arckfs_cursor_read(fs, &cursor, seen.data(), seen.size(), nullptr), kPageBytes);
    EXPECT_EQ(seen.find(kSecret), seen.npos);
  });
}

TEST_F(HostileLibFs, AResolverCannotSkipADirectoryThatItMayNotSearch) {
  static arckfs_node destination;
  static constexpr arckfs_libfs kLiar{
      sizeof kLiar, nullptr, nullptr,
      [](void*, arckfs_walk*, arckfs_waypoint* at, const char*, size_t) {
        at->dir = destination;
        return 0;
      }};
  run_as(kAttacker, [&](const Intruder& client) {
    const arck::File shut = client.open("private", O_PATH);
    ASSERT_TRUE(client.pool().get()->resolver.start(&kLiar).ok());
    ASSERT_EQ(arckfs_node_of(shut.get(), &destination), 0);
    EXPECT_FAILS(client.root().open("anywhere/secret", O_RDONLY), EACCES);
    destination = *inner_;
    EXPECT_FAILS(client.root().open("private/inner/secret", O_RDONLY), EACCES);
    EXPECT_FALSE(client.finds(kSecret));
  });
}

}  // namespace
}  // namespace arckfs_test
