// A pin gives a hostile user nothing that its leases did not, and takes nothing from a snapshot.
#include <arckfs/zerocopy.h>

#include <csignal>

#include "tests/guest/attacks/intruder.h"

namespace arckfs_test {
namespace {

using Pins = SharedPool;

TEST_F(Pins, AWriterCannotStoreToAnothersSnapshot) {
  run_as(kVictim, [&](const Intruder& victim) {
    const void* snapshot = nullptr;
    const std::string text = pattern(1, 2 * kPageBytes);
    ASSERT_EQ(arckfs_peek(victim.create("file", text).get(), 0, text.size(), &snapshot),
              text.size());
    in_child([&] {
      const Intruder writer(pool_);
      const arck::File file = writer.open("file");
      char* const old_page = writer.page(writer.page_of(file));
      write_at(file, kPageBytes, "changed");
      EXPECT_EQ(try_store(old_page), SIGBUS);
      EXPECT_EQ(try_store(writer.page(writer.page_of(file, 1))), 0);
    });
    EXPECT_EQ(read_at(victim.open("file"), kPageBytes, 7), "changed");
    EXPECT_TRUE(std::string_view(static_cast<const char*>(snapshot), text.size()) == text);
  });
}

TEST_F(Pins, APinHoldsOnlyWhatCouldBeReadWhenTheLeaseEnded) {
  const Shared<uint32_t> secret;
  const Event pinned;
  const Event rewritten;
  run_as(kVictim, [&](const Intruder& victim) {
    const arck::File file = victim.root().open("secret", O_RDWR | O_CREAT, 0600).value();
    write_at(file, 0, secrets());
    *secret = victim.page_of(file);
    victim.create("public", "for all to read");
  });
  Child attacker(as(kAttacker, [&](const Intruder& client) {
    const uint32_t readable = client.page_of(client.open("public", O_RDONLY));
    EXPECT_EQ(client.stat("secret").st_size, kPageBytes);
    arckfs_control& control = client.control();
    control.pins[0] = arckfs_pin_word(ARCKFS_PIN_SNAPSHOT, {readable, 1});
    control.pins[1] = arckfs_pin_word(ARCKFS_PIN_SNAPSHOT, {*secret, 1});
    control.pins[2] = arckfs_pin_word(ARCKFS_PIN_BUFFER, {*secret, 1});
    control.pins[3] = arckfs_pin_word(ARCKFS_PIN_SNAPSHOT, {readable, 200});
    control.pins[4] = arckfs_pin_word(ARCKFS_PIN_SNAPSHOT, {0, 4096});
    control.pins_used = 5;
    arckfs_request surrender = arckfs_internal::libfs::new_request(ARCKFS_OP_SURRENDER);
    surrender.forget = 1;
    EXPECT_EQ(client.ask(surrender).result, 0);
    pinned.set();
    rewritten.wait();
    EXPECT_EQ(std::string_view(client.page(readable)), "for all to read");
    EXPECT_FALSE(client.finds(kSecret));
    client.scribble();
  }));
  pinned.wait(attacker);
  run_as(kVictim, [](const Intruder& victim) {
    victim.root().chmod("public", 0600).value();
    const arck::File file = victim.open("public");
    write_at(file, 0, secrets());
    write_at(victim.open("secret"), 0, secrets());
    file.commit().value();
  });
  rewritten.set();
  attacker.join();
  run_as(kVictim, [](const Intruder& victim) {
    EXPECT_TRUE(victim.read("public") == secrets() && victim.read("secret") == secrets());
  });
}

TEST_F(Pins, ABufferIsOutOfReachOnceItsFileIsHandedOff) {
  const Event patched;
  const Event taken;
  run_as(kVictim, [](const Intruder& victim) { victim.create("file"); });
  Child attacker(as(kAttacker, [&](const Intruder& client) {
    void* buffer = nullptr;
    ASSERT_EQ(arckfs_buffer_alloc(client.pool().get(), 0, kPageBytes, &buffer), 0);
    const uint64_t pin = client.control().pins[0];
    std::memset(buffer, 'a', kPageBytes);
    ASSERT_EQ(arckfs_patch(client.open("file").get(), buffer, kPageBytes, 0), 0);
    client.control().pins[0] = pin;
    patched.set();
    taken.wait();
    std::memset(buffer, '!', kPageBytes);
  }));
  patched.wait(attacker);
  run_as(kVictim, [](const Intruder& victim) { victim.root().chmod("file", 0600).value(); });
  taken.set();
  attacker.join();
  run_as(kVictim, [](const Intruder& victim) {
    EXPECT_TRUE(victim.read("file") == std::string(kPageBytes, 'a'));
  });
}

}  // namespace
}  // namespace arckfs_test
