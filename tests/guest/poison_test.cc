// Poison that a machine check reports while the pool is served. The emulator has no poison, so the
// kernel's injector logs the record that a load of it would.
#include <gmock/gmock.h>
#include <sys/mount.h>

#include <arckfs/mman.hpp>
#include <filesystem>
#include <fstream>

#include "tests/guest/attacks/intruder.h"
#include "tests/guest/service.h"

namespace arckfs_test {
namespace {

struct Poison : Systemd {
  static void SetUpTestSuite() {
    require(mount("none", "/sys/kernel/debug", "debugfs", 0, nullptr) == 0 || errno == EBUSY,
            "mounting debugfs");
    run({"modprobe", "mce-inject"});
  }

  // Returns once the module has acted on it.
  static void report(uint32_t page, const std::string& logged) {
    const std::string line = "page " + std::to_string(page) + logged;
    const size_t before = kernel_logged(line).size();
    uint64_t start = 0;
    std::ifstream("/sys/bus/dax/devices/dax0.0/resource") >> std::hex >> start;
    const std::string injector = "/sys/kernel/debug/mce-inject/";
    tell_kernel(injector + "flags", "sw");
    tell_kernel(injector + "status", "0xbd80080000000134");  // uncorrected, in a load of data
    tell_kernel(injector + "misc", "0x86");                  // the address is physical
    tell_kernel(injector + "addr", std::to_string(start + page * kPageBytes + 64));
    tell_kernel(injector + "bank", "1");
    wait_until([&] { return kernel_logged(line).size() > before; });
  }

  void expect_a_stop(const std::function<uint64_t(const Intruder&)>& choose_page) {
    const Intruder client(pool);
    const arck::File file = client.create("f", "text");
    const size_t logged = service.logged("metadata is poisoned").size();
    report(static_cast<uint32_t>(choose_page(client)), ", of metadata");
    wait_until([&] { return service.property("ActiveState") == "failed"; });
    EXPECT_EQ(service.logged("metadata is poisoned").size(), logged + 1);
    wait_until([&] { return !std::filesystem::exists(pool.path()); });
    EXPECT_FAILS(file.pwrite("more", 4, 0), EIO);

    service.start();  // the memory itself is whole
    EXPECT_EQ(Client(pool).read("f"), "text");
  }
};

TEST_F(Poison, APageRaisesSigbusFromThenOnAndItsNeighboursDoNot) {
  const std::string text = pattern(1, 3 * kPageBytes);
  const Intruder client(pool);
  const arck::File file = client.create("f", text);
  const arck::Mapping mapping = arck::Mapping::map(file, 0, text.size()).value();
  ASSERT_EQ(mapping.text(), text);
  ASSERT_EQ(contents(file), text);
  const uint32_t page = client.page_of(file, 1);

  report(page, " is poisoned");
  wait_until([&] { return try_load(mapping.data() + kPageBytes) == SIGBUS; });
  // A fault beside it must not map it again.
  EXPECT_EQ(mapping.text().substr(0, kPageBytes), text.substr(0, kPageBytes));
  EXPECT_EQ(read_at(file, 2 * kPageBytes, kPageBytes), text.substr(2 * kPageBytes));
  EXPECT_EQ(try_load(client.page(page)), SIGBUS);
  EXPECT_EQ(try_store(mapping.data() + kPageBytes), SIGBUS);
  EXPECT_THAT(run({"sh", "-c", "arckfs run -- cat /arckfs/f >/dev/null; kill -l $?"}),
              testing::ElementsAre("BUS"));
}

// The service's last check finds any free page that does not hold zeros.
TEST_F(Poison, APageIsStillZeroedWhenItIsFreed) {
  Client(pool).create("f", pattern(1, kPageBytes));
  const Intruder client(pool);
  {
    const arck::File file = client.open("f");
    read_at(file, 0, 1);
    report(client.page_of(file), " is poisoned");
  }
  ASSERT_OK(client.root().unlink("f"));
}

TEST_F(Poison, InTheTablesItStopsThePool) {
  expect_a_stop([](const Intruder& client) {
    return client.inside().channel->facts().superblock.geometry.owners;
  });
}

TEST_F(Poison, InAnInodeItStopsThePool) {
  expect_a_stop([](const Intruder& client) { return client.stat("/").st_ino; });
}

}  // namespace
}  // namespace arckfs_test
