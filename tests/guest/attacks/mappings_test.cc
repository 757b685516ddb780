// A mapping gives a hostile user the data of one file, with the access that it opened it for.
#include <arckfs/mman.hpp>
#include <csignal>

#include "tests/guest/attacks/intruder.h"

namespace arckfs_test {
namespace {

using arckfs_internal::Mapping;

// The whole pool as the module shows it to mappings, whatever the library would ask for.
class MappedView {
 public:
  explicit MappedView(const Intruder& client)
      : pages_(client.inside().pool().end()), room_(Mapping::reserve(pages_ * kPageBytes)) {
    require(client.inside().channel->show(room_.base(), {0, pages_}, true), "show the pool");
  }

  char* page(uint32_t number) const {
    return reinterpret_cast<char*>(room_.base()) + number * kPageBytes;
  }
  // Of the usable pages that are likely to be in use, and some of the controller's.
  std::vector<uint32_t> readable() const {
    std::vector<uint32_t> found;
    for (uint32_t number = 0; number < pages_ / 4; ++number) {
      if (try_load(page(number)) == 0) found.push_back(number);
    }
    return found;
  }

 private:
  const uint32_t pages_;
  const Mapping room_;
};

int ask_to_map(const Intruder& client, const arck::File& file, uint32_t kind) {
  arckfs_request request = arckfs_internal::libfs::new_request(ARCKFS_OP_MAP);
  request.map = {file.get()->own.file, {0, 1}, kind, 7, 1};
  client.control().pins_used = ARCKFS_MAX_PINS;
  return client.ask(request).result;
}

class MappedPages : public SharedPool {
 protected:
  explicit MappedPages(const char* term = "600") : SharedPool(term) {
    run_as(kVictim, [](const Intruder& victim) {
      write_at(victim.root().open("secret", O_RDWR | O_CREAT, 0600).value(), 0, secrets());
      victim.create("open", "for all to write");
      victim.create("public", "for all to read").chmod("", 0644, AT_EMPTY_PATH).value();
    });
  }
};

TEST_F(MappedPages, AReaderGetsOneFilesDataAndCannotStoreToIt) {
  run_as(kAttacker, [](const Intruder& client) {
    const arck::File file = client.open("public", O_RDONLY);
    const arck::Mapping mapping = arck::Mapping::map(file, 0, kPageBytes, PROT_READ).value();
    const arck::File secret = client.open("secret", O_PATH);
    for (const uint32_t kind : {ARCKFS_PIN_WRITABLE_MAPPING, ARCKFS_PIN_WRITABLE_COPY}) {
      EXPECT_EQ(ask_to_map(client, file, kind), -EACCES);
    }
    EXPECT_EQ(ask_to_map(client, secret, ARCKFS_PIN_MAPPING), -EACCES);
    for (const arck::File* forged : {&file, &secret}) {
      client.control().pins[forged == &file ? 8 : 9] =
          arckfs_pin_word(ARCKFS_PIN_WRITABLE_MAPPING, {forged->get()->own.file.inode, 0});
    }
    EXPECT_EQ(client.ask(arckfs_internal::libfs::new_request(ARCKFS_OP_SURRENDER)).result, 0);

    const MappedView view(client);
    const uint32_t own = client.page_of(file);
    EXPECT_EQ(view.readable(), std::vector{own});
    EXPECT_EQ(try_store(view.page(own)), SIGBUS);
    ASSERT_EQ(mprotect(mapping.data(), kPageBytes, PROT_READ | PROT_WRITE), 0);
    EXPECT_EQ(try_store(mapping.data()), SIGBUS);
    EXPECT_STREQ(mapping.data(), "for all to read");
  });
}

TEST_F(MappedPages, AreOutOfReachBeforeAnotherFileHasThem) {
  const Event unpinned;
  const Event reused;
  const Shared<uint32_t> page;
  Child attacker(as(kAttacker, [&](const Intruder& client) {
    const arck::File file = client.open("open");
    const arck::Mapping mapping = arck::Mapping::map(file, 0, kPageBytes).value();
    mapping.data()[0] = 'F';
    *page = client.page_of(file);
    client.control().pins[0] = 0;
    unpinned.set();
    reused.wait();
    EXPECT_EQ(try_load(mapping.data()), SIGBUS);
    EXPECT_EQ(try_store(mapping.data()), SIGBUS);
  }));
  unpinned.wait(attacker);
  run_as(kVictim, [&](const Intruder& victim) {
    const arck::File file = victim.open("open");
    EXPECT_EQ(contents(file), "For all to write");
    file.truncate(0).value();
    file.commit().value();
    EXPECT_EQ(std::ranges::count(victim.take_pages(UINT16_MAX), *page), 1);
  });
  reused.set();
  attacker.join();
}

// It cuts the file's index, which its library would not do while the file is mapped.
TEST_F(MappedPages, AreNotFreedByAWriterThatDropsThem) {
  const Event mapped;
  const Event dropped;
  Child victim(as(kVictim, [&](const Intruder& client) {
    const arck::Mapping mapping = arck::Mapping::map(client.open("open"), 0, kPageBytes).value();
    EXPECT_EQ(try_load(mapping.data()), 0);
    mapped.set();
    dropped.wait();
    EXPECT_STREQ(mapping.data(), "For all to write");
  }));
  mapped.wait(victim);
  run_as(kAttacker, [](const Intruder& client) {
    const arck::File file = client.open("open");
    write_at(file, 0, "F");
    const uint32_t page = client.page_of(file);
    client.inside()
        .pool()
        .inode_page(arckfs_internal::InodeNumber(file.stat()->st_ino))
        .direct[0]
        .pages = 0;
    EXPECT_OK(file.commit());
    EXPECT_EQ(std::ranges::count(client.take_pages(UINT16_MAX), page), 0);
  });
  dropped.set();
  victim.join();
}

class MappedAndEvicted : public MappedPages {
 protected:
  MappedAndEvicted() : MappedPages("0.5") {}
};

TEST_F(MappedAndEvicted, KeepsItsMapping) {
  const Event stuck;
  const Event passed_by;
  Child writer(as(kAttacker, [&](const Intruder& client) {
    const arck::File file = client.open("open");
    const arck::Mapping mapping = arck::Mapping::map(file, 0, kPageBytes).value();
    write_at(file, 0, "1");
    client.control().workers[0].announced = slot_of(file.get()->node()->token) + 1;
    stuck.set();
    passed_by.wait();
    EXPECT_NE(client.control().evicted, 0U);
    client.control().workers[0].announced = 0;
    mapping.data()[2] = '3';
    EXPECT_EQ(mapping.text().substr(0, 3), "123");
  }));
  stuck.wait(writer);
  run_as(kVictim, [](const Intruder& victim) { write_at(victim.open("open"), 1, "2"); });
  passed_by.set();
  writer.join();
  run_as(kVictim,
         [](const Intruder& victim) { EXPECT_EQ(victim.read("open"), "123 all to write"); });
}

TEST_F(MappedAndEvicted, ACopyThatIsNeverGivenUpIsPassedBy) {
  const Event held;
  Child attacker(as(kAttacker, [&](const Intruder& client) {
    EXPECT_EQ(ask_to_map(client, client.open("public", O_RDONLY), ARCKFS_PIN_COPY), 0);
    for (held.set();;) client.control().pins[7] |= ARCKFS_COPY_HELD;
  }));
  held.wait(attacker);
  run_as(kVictim, [](const Intruder& victim) {
    write_at(victim.open("public"), 0, "F");
    EXPECT_EQ(victim.read("public"), "For all to read");
  });
}

}  // namespace
}  // namespace arckfs_test
