// The real kernel and libpmem2, on the first of ARCKFS_TEST_DEVICE, under either controller.
//
// A block device takes bad blocks through sysfs. For all else that QEMU cannot have, a file is
// mounted over the attribute in which the kernel would report it.
#include <gmock/gmock.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include <arckfs/mman.hpp>
#include <filesystem>
#include <fstream>

#include "admin/fsck/fsck.h"
#include "controller/rendezvous/stop.h"
#include "corestate/device/device.h"
#include "tests/library/fixture.h"
#include "tests/library/users.h"
#include "tests/support/edits.h"

namespace arckfs_test {
namespace {

namespace fs = std::filesystem;
using arckfs_internal::Descriptor;
using arckfs_internal::Device;
using arckfs_internal::admin::check_pool;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int64_t kPage = 4096;

uint64_t number_in(const std::string& path) {
  std::string text;
  std::ifstream(path) >> text;
  return std::stoull(text, nullptr, 0);
}

class Hardware : public testing::Test {
 protected:
  ~Hardware() override {
    for (const std::string& path : covered_) umount2(path.c_str(), MNT_DETACH);
  }

  // Returns the copy that is now there.
  fs::path cover(const fs::path& attribute) {
    fs::path copy = pool.directory() / attribute.filename();
    if (fs::is_directory(attribute)) {
      fs::create_directory(copy);
      for (const fs::path& file : fs::directory_iterator(attribute)) {
        std::ofstream(copy / file.filename()) << std::ifstream(file).rdbuf();
      }
    } else {
      std::ofstream made(copy);
    }
    require(mount(copy.c_str(), attribute.c_str(), nullptr, MS_BIND, nullptr) == 0, attribute);
    covered_.push_back(attribute);
    return copy;
  }

  void stop() const { ASSERT_TRUE(arckfs_internal::controller::stop_verifier(pool.medium()).ok()); }

  uint64_t page_with(std::string_view bytes) const {
    uint64_t page = 0;
    while (std::memcmp(device.base() + page * kPage, bytes.data(), kPage) != 0) ++page;
    return page;
  }

  void poison(uint64_t page) {
    if (device.is_raw()) {
      const uint64_t start =
          number_in(device.folder() + "/resource") - number_in(device.region() + "/resource");
      std::ofstream(cover(device.region() + "/badblocks"))
          << (start + page * kPage) / 512 + 3 << " 1\n";
      return;
    }
    auto block = static_cast<int>(page);
    require(ioctl(fd.get(), FIBMAP, &block) == 0, "FIBMAP");
    std::ofstream(device.folder() + "/badblocks") << block * 8 + 3 << " 1\n";
    device = std::move(*Device::map(fd.get()));
    char byte = 0;
    ASSERT_EQ(pread(fd.get(), &byte, 1, static_cast<off_t>(page * kPage)), -1);
  }

  // Of a verifier that the test starts.
  bool is_refused() const {
    try {
      const Verifier verifier(pool.medium(), options);
      return false;
    } catch (const std::runtime_error&) {
      return true;
    }
  }

  TempPool pool{{.bytes = 16 * kMiB, .mode = 0666}};
  const Arguments options = in_kernel() ? evict_nobody() : Arguments{"--hosted"};
  const Descriptor fd{open(pool.medium().c_str(), O_RDWR | O_CLOEXEC)};
  Device device = std::move(*Device::map(fd.get()));
  const std::string text = pattern(1, 8 * kPage);

 private:
  std::vector<std::string> covered_;
};

TEST_F(Hardware, ChoosesFlushOrEadrByThePersistenceDomain) {
  EXPECT_STREQ(Client(pool).pool().status()->persistence, "flush");
  stop();
  std::ofstream(cover(device.region() + "/persistence_domain")) << "cpu_cache\n";
  pool.restart_verifier();
  const arckfs_status status = Client(pool).pool().status().value();
  EXPECT_STREQ(status.persistence, "eadr");
  EXPECT_EQ(status.emulated, 0U);
}

// A client finds its pool's file again by a mapping of the first page, which is never accessible.
bool is_marker(const std::string& line_of_maps) {
  size_t dash = 0;
  const uint64_t from = std::stoull(line_of_maps, &dash, 16);
  const uint64_t to = std::stoull(line_of_maps.substr(dash + 1), nullptr, 16);
  return to - from == kPage && line_of_maps.find(" ---s 00000000 ") != std::string::npos;
}

TEST_F(Hardware, EveryMappingOfAFileIsSynchronous) {
  if (device.is_raw()) GTEST_SKIP() << "a DAX device has no file system to wait for";
  device = Device();
  const Client client(pool);
  const arck::File file = client.create("f", text);
  const arck::Snapshot snapshot = peek(file);
  const arck::Buffer buffer = buffer_of(client, 0, text);
  const arck::Mapping mapping = arck::Mapping::map(file, 0, text.size()).value();
  // The pool, its locks, two windows and the mapping; and the verifier's two.
  for (const auto& [process, least] :
       {std::pair(uint64_t{1} * getpid(), 5), {client.pool().status()->daemon_pid, 2}}) {
    std::ifstream maps("/proc/" + std::to_string(process) + "/smaps");
    int found = 0;
    bool of_the_pool = false;
    for (std::string line; std::getline(maps, line);) {
      of_the_pool = of_the_pool || (line.ends_with(pool.medium()) && !is_marker(line));
      if (!line.starts_with("VmFlags:") || !std::exchange(of_the_pool, false)) continue;
      EXPECT_THAT(line, HasSubstr(" sf"));
      ++found;
    }
    EXPECT_GE(found, least);
  }
}

TEST_F(Hardware, MapsSinglePagesOnlyIfTheDeviceCan) {
  const Client client(pool);
  const arck::File file = client.create("f");
  for (int64_t at = 7 * kPage; at >= 0; at -= kPage) write_at(file, at, text.substr(at, kPage));
  EXPECT_TRUE(peek(file).text() == text);
  EXPECT_TRUE(arck::Mapping::map(file, 0, text.size(), PROT_READ, MAP_PRIVATE)->text() == text);
  const auto mapping = arck::Mapping::map(file, 0, text.size());
  if (!in_kernel() && arckfs_internal::mapping_unit(fd.get()) != kPage) {
    EXPECT_FAILS(mapping, ENODEV);
    return;
  }
  mapping->data()[kPage] = '\0';
  EXPECT_OK(mapping->msync());
  EXPECT_EQ(read_at(file, kPage, 1), std::string(1, '\0'));
}

TEST_F(Hardware, ADeviceIsRefusedWhatItCannotDo) {
  if (!device.is_raw()) GTEST_SKIP() << "needs a DAX device";
  Client(pool).create("f", text);
  EXPECT_THAT([&] { format(pool.medium(), {.persistence = Persistence::kMsync}); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("has no msync")));
  std::ofstream(device.region() + "/read_only") << 1;
  const auto refused = check_pool(pool.medium());
  std::ofstream(device.region() + "/read_only") << 0;
  EXPECT_THAT(refused.failure().cause, HasSubstr("read-only"));
  pool.restart_verifier();
  EXPECT_TRUE(Client(pool).read("f") == text);
}

TEST_F(Hardware, AnUnsafeShutdownCountsOnlyIfThePoolWasInUse) {
  stop();
  std::string dimm;
  std::getline(std::ifstream(device.region() + "/mapping0"), dimm, ',');
  const fs::path count = cover("/sys/bus/nd/devices/" + dimm + "/nfit") / "dirty_shutdown";
  std::ofstream(count) << "1\n";
  EXPECT_FALSE(is_refused());
  std::ofstream(count) << "2\n";
  Verifier(pool.medium(), options).process().kill();
  stop();
  std::ofstream(count) << "3\n";
  EXPECT_TRUE(is_refused());
  EXPECT_THAT((*check_pool(pool.medium(), {true})).problems, ElementsAre(HasSubstr("unsafe")));
  EXPECT_FALSE(is_refused());
  if (!in_kernel()) return;
  // As `arckfs stop` ends it.
  pool.restart_verifier();
  stop();
  wait_until([&] { return !pool.verifier().running(); });
  std::ofstream(count) << "4\n";
  pool.restart_verifier();
}

TEST_F(Hardware, AUserWhoCannotLocatePoisonIsToldAndGoesOn) {
  if (!device.is_raw() || in_kernel()) GTEST_SKIP() << "needs a hosted DAX device";
  poison(2000);
  in_child([&] {
    become(alice());
    auto report = check_pool(pool.medium());
    EXPECT_EQ(report->problem_count, 0U);
    EXPECT_THAT(report->notes, ElementsAre(HasSubstr("only root can locate")));
  });
}

// Last, since a block device never forgets.
TEST_F(Hardware, APoisonedPageGivesEioAndIsRetired) {
  const ino_t doomed = Client(pool).create("doomed").stat()->st_ino;
  Client(pool).create("f", text);
  stop();
  poison(page_with(text.substr(kPage)));
  pool.restart_verifier();
  {
    const Client client(pool);
    const arck::File file = client.open("f");
    char byte = 0;
    EXPECT_FAILS(file.pread(&byte, 1, kPage), EIO);
    EXPECT_TRUE(read_at(file, 2 * kPage, text.size()) == text.substr(2 * kPage));
    write_at(file, kPage, text.substr(kPage, kPage));
    EXPECT_TRUE(Client(pool).read("f") == text);
    fill(client, "filler");
  }
  // QEMU cannot clear a DAX device's poison.
  if (!device.is_raw()) {
    stop();
    poison(doomed);
    EXPECT_FAILS(arck::Pool::attach(pool.path()), EUCLEAN);
  }
  auto report = check_pool(pool.medium(), {true});
  ASSERT_TRUE(report.ok()) << report.failure().cause;
  EXPECT_EQ(report->bad_pages, device.is_raw() ? 1U : 2U);
  if (!device.is_raw()) {
    EXPECT_THAT(report->problems, Contains(HasSubstr("the inode of \"/doomed\"")));
  }
  pool.restart_verifier();
}

}  // namespace
}  // namespace arckfs_test
