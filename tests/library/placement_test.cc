// Where a pool of two devices puts files, as seen by searching the devices themselves.
#include <sched.h>

#include <arckfs/mman.hpp>

#include "corestate/device/device.h"
#include "tests/library/fixture.h"
#include "tests/support/edits.h"
#include "tests/support/inside.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

using arckfs_internal::Descriptor;
using arckfs_internal::Device;

constexpr size_t kPage = 4096;
constexpr int64_t kDeviceBytes = 32 * kMiB;

class Placement : public testing::Test {
 protected:
  Placement() {
    for (const std::string& path : {pool.medium(), second}) {
      devices.push_back(std::move(*Device::map(Descriptor(open(path.c_str(), O_RDWR)).get())));
    }
  }

  // The device that has a page which starts with that text.
  size_t device_with(std::string_view text) const {
    for (size_t number = 0; number < devices.size(); ++number) {
      for (int64_t at = 0; at < kDeviceBytes; at += kPage) {
        if (std::memcmp(devices[number].base() + at, text.data(), text.size()) == 0) return number;
      }
    }
    throw std::runtime_error("no device has that page");
  }

  TempDirectory elsewhere;
  const std::string named = variable("ARCKFS_TEST_DEVICE");
  const std::string second =
      on_device() ? named.substr(named.rfind(',') + 1) : elsewhere.path() + "/second";
  TempPool pool{{.bytes = kDeviceBytes, .more_devices = {second}}};
  std::vector<Device> devices;
};

TEST_F(Placement, ASmallFileLiesOnItsWritersNode) {
  if (devices[0].node() == devices[1].node()) GTEST_SKIP() << "needs devices on two NUMA nodes";
  for (const int processor : {0, 1}) {
    in_child([&] {
      unsigned node = 0;
      ASSERT_TRUE(run_only_on(processor) && getcpu(nullptr, &node) == 0);
      ASSERT_EQ(node, processor);
      const Client client(pool);
      for (int number = 0; number < 8; ++number) {
        const std::string text = pattern(100 * processor + number, kMiB);
        client.create(std::to_string(100 * processor + number), text);
        EXPECT_EQ(devices[device_with(text.substr(0, 64))].node(), node);
        EXPECT_EQ(devices[device_with(text.substr(kMiB - kPage, 64))].node(), node);
      }
    });
  }
}

// Each node has one processor, so a caller on the file's node has no use for a thread.
TEST_F(Placement, ACopyThreadRunsOnTheNodeOfWhatItCopies) {
  if (devices[0].node() == devices[1].node()) GTEST_SKIP() << "needs devices on two NUMA nodes";
  for (const int processor : {0, 1}) {
    in_child([&] {
      const Client client(pool, ARCKFS_DELEGATE);
      const std::string text = pattern(processor, kMiB);
      ASSERT_TRUE(run_only_on(processor));
      const arck::File file = client.create(std::to_string(processor), text);
      EXPECT_TRUE(other_threads().empty());
      ASSERT_TRUE(run_only_on(1 - processor));
      EXPECT_TRUE(contents(file) == text);
      const pid_t thread = other_threads().at(0);
      wait_until([&] { return rests(thread); });
      EXPECT_EQ(processors_of(thread), std::vector{processor});
    });
  }
}

TEST_F(Placement, ALargeFileIsStripedHoweverItIsWritten) {
  const Client client(pool);
  for (const size_t step : {16 * kKiB, 10 * kMiB}) {
    const std::string text = pattern(step, 10 * kMiB);
    const arck::File file = client.create("f");
    for (size_t at = 0; at < text.size(); at += step) {
      write_at(file, static_cast<off_t>(at), text.substr(at, step));
    }
    std::string layout;
    for (size_t at = 2 * kMiB; at < text.size(); at += 512 * kKiB) {
      layout += std::to_string(device_with(text.substr(at, 64)));
    }
    for (const char* over_two_mebibytes : {"00000", "11111"}) {
      EXPECT_EQ(layout.find(over_two_mebibytes), std::string::npos) << layout;
    }
    EXPECT_TRUE(Client(pool).read("f") == text);
    client.root().unlink("f").value();
  }
}

TEST_F(Placement, AnAllocationThatCannotFitTakesNothing) {
  const Client client(pool);
  const arck::File file = client.create("f");
  std::byte& canary = devices[1].base()[kDeviceBytes / 2];  // free pages that are taken get zeroed
  canary = std::byte{1};
  EXPECT_EQ(file.fallocate(0, 0, 10 * kDeviceBytes).error(), ENOSPC);
  EXPECT_EQ(std::exchange(canary, {}), std::byte{1});
}

TEST_F(Placement, OneFileFillsBothDevicesAndIsMappedAcrossThem) {
  const Client client(pool);
  const int64_t room = free_bytes(client);
  const int64_t size = fill(client, "f");
  EXPECT_GT(size, room * 9 / 10);
  EXPECT_GT(size, kDeviceBytes * 3 / 2);
  const arck::File file = client.open("f");
  const std::string text = contents(file);
  EXPECT_TRUE(peek(file).text() == text);
  EXPECT_TRUE(arck::Mapping::map(file, 0, size).value().text() == text);
}

}  // namespace
}  // namespace arckfs_test
