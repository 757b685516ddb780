// A trust group is one user's. Its name gives another user nothing.
#include <arckfs/process.h>

#include "tests/guest/attacks/intruder.h"

namespace arckfs_test {
namespace {

constexpr const char* kName = "team";

class TrustedUser : public SharedPool {
 protected:
  TrustedUser() : SharedPool("0.5") {}

  static arckfs_group& group_of(const Intruder& client) {
    return *client.inside().channel->group(1);
  }
  static void hold_every_lock(const Intruder& client) {
    for (auto& lock : group_of(client).locks) lock.word = arckfs_lock_word(0, UINT16_MAX);
  }

  // In pages that are still granted, under the group's lease.
  static arck::File write_secret(const Intruder& client) {
    arck::File file = client.root().open("secret", O_RDWR | O_CREAT, 0600).value();
    file.commit().value();
    write_at(file, 0, secrets());
    return file;
  }
  static void expect_untouched(const Intruder& client, const arck::File& file) {
    for (const auto& lock : group_of(client).locks) ASSERT_EQ(arckfs_lock_holder(lock.word), 0U);
    EXPECT_TRUE(contents(file) == secrets());
    EXPECT_OK(file.commit());
  }
};

TEST_F(TrustedUser, AnotherReachesNeitherItsPagesNorItsLocks) {
  in_child([&] {
    const Event written;
    Child attacker([&] {
      become(kAttacker);
      const Intruder client(pool_, kName);
      written.wait();
      EXPECT_FALSE(client.finds(kSecret));
      hold_every_lock(client);
      client.scribble();
    });
    become(kVictim);
    const Intruder victim(pool_, kName);
    const arck::File file = write_secret(victim);
    in_child([&] { EXPECT_TRUE(Intruder(pool_, kName).finds(kSecret)); });
    written.set();
    attacker.join();
    expect_untouched(victim, file);
  });
}

TEST_F(TrustedUser, AMemberThatChangesUserLosesBoth) {
  const Intruder staying(pool_, kName);
  const Event attached;
  const Event begun;
  const Event left;
  const Event written;
  Child leaving([&] {
    const Intruder client(pool_, kName);
    attached.set();
    begun.wait();
    EXPECT_TRUE(client.finds("so that it has pages"));
    EXPECT_EQ(group_of(client).locks[0].padding[0], 0U);
    become(kAttacker);
    ASSERT_EQ(arckfs_refresh_credentials(client.pool().get()), 0);
    left.set();
    written.wait();
    EXPECT_FALSE(client.finds(kSecret));
    hold_every_lock(client);
    client.scribble();
  });
  attached.wait(leaving);  // or that would settle the file
  staying.create("early", "so that it has pages");
  begun.set();
  left.wait(leaving);
  const arck::File file = write_secret(staying);
  written.set();
  leaving.join();
  expect_untouched(staying, file);
}

TEST_F(TrustedUser, AStuckMemberHoldsUpAnOutsiderForOneTerm) {
  const Event stuck;
  run_as(kVictim, [](const Intruder& victim) { victim.create("file", "..."); });
  Child members([&] {
    become(kAttacker);
    const Intruder host(pool_, kName);
    const Intruder seated(pool_, kName);
    const std::array files{host.open("file"), seated.open("file")};
    write_at(files[0], 0, "1");
    write_at(files[1], 1, "2");
    seated.control().workers[0].announced = slot_of(files[1].get()->node()->token) + 1;
    hold_every_lock(seated);
    for (stuck.set();;) pause();
  });
  stuck.wait(members);
  run_as(kVictim, [](const Intruder& victim) { EXPECT_EQ(victim.read("file"), "12."); });
}

}  // namespace
}  // namespace arckfs_test
