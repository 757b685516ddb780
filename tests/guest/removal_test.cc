// A DAX device that is unbound while its pool is in use.
#include <gmock/gmock.h>

#include <arckfs/mman.hpp>
#include <arckfs/zerocopy.hpp>
#include <filesystem>

#include "tests/guest/rival.h"
#include "tests/guest/service.h"
#include "tests/support/faults.h"

namespace arckfs_test {
namespace {

// Unbinds a device from its driver, until destroyed.
class Unbound {
 public:
  explicit Unbound(const std::filesystem::path& device)
      : driver_(canonical(device / "driver")), name_(device.filename()) {
    tell_kernel(driver_ / "unbind", name_);
  }
  ~Unbound() { EXPECT_NO_THROW(tell_kernel(driver_ / "bind", name_)); }
  Unbound(const Unbound&) = delete;
  Unbound& operator=(const Unbound&) = delete;

 private:
  const std::filesystem::path driver_;
  const std::string name_;
};

std::filesystem::path dax_device() {
  return std::filesystem::canonical("/sys/bus/dax/devices/dax0.0");
}

// Overwrites the slots of a file in turn with numbered records, until a write fails.
class Writer {
 public:
  Writer(const TempPool& pool, const std::string& name)
      : name_(name), process_([&] {
          const Client client(pool);
          const arck::File file = client.create(name, std::string(kSlots * kBytes, '\0'));
          for (uint64_t i = 0;; *acknowledged_ = ++i) {
            const auto written = file.pwrite(record(i).data(), kBytes, offset(i));
            if (written.error() == 0) continue;
            EXPECT_FAILS(written, EIO);
            return;
          }
        }) {
    wait_until([&] { return *acknowledged_ > kSlots || !process_.running(); });
  }

  void join() { process_.join(); }

  // The write that failed has happened wholly or not at all.
  void expect_kept(const Client& client) const {
    const uint64_t failed = *acknowledged_;
    const arck::File file = client.open(name_);
    for (uint64_t i = failed - kSlots; i < failed; ++i) {
      const std::string found = read_at(file, offset(i), kBytes);
      EXPECT_TRUE(found == record(i) || (i + kSlots == failed && found == record(failed))) << i;
    }
  }

 private:
  static constexpr uint64_t kSlots = 16;
  static constexpr size_t kBytes = 10'000;

  static std::string record(uint64_t number) { return pattern(number, kBytes); }
  static off_t offset(uint64_t number) { return static_cast<off_t>(number % kSlots * kBytes); }

  const std::string name_;
  Shared<std::atomic<uint64_t>> acknowledged_;
  Child process_;
};

struct Removal : Systemd {
  void expect_a_clean_stop(const std::filesystem::path& device) {
    for (const char* name : {"written", "mapped", "peeked"}) Client(pool).create(name, "text");
    Writer writer(pool, "written");
    const Client idler(pool);
    const arck::File mapped = idler.open("mapped");
    const arck::Mapping mapping = arck::Mapping::map(mapped, 0, 4).value();
    const arck::Snapshot snapshot = arck::Snapshot::peek(idler.open("peeked"), 0, 4).value();
    mapping.data()[0] = 'n';
    ASSERT_OK(mapping.msync());
    const arck::File unsettled = idler.create("new", "acknowledged");
    const auto expect_cut_off = [&] {
      char byte = 0;
      EXPECT_FAILS(unsettled.pread(&byte, 1, 0), EIO);
      EXPECT_FAILS(unsettled.pwrite(&byte, 1, 0), EIO);
      EXPECT_FAILS(idler.root().mkdir("directory", 0700), EIO);
      EXPECT_EQ(try_load(mapping.data()), SIGBUS);
      EXPECT_EQ(try_store(mapping.data()), SIGBUS);
      EXPECT_EQ(try_load(snapshot.data()), SIGBUS);
    };
    const size_t logged = service.logged("has been removed").size();
    {
      const Unbound unbound(device);
      writer.join();
      expect_cut_off();
      EXPECT_FALSE(std::filesystem::exists(pool.path()));
      wait_until([&] { return service.logged("has been removed").size() > logged; });
    }

    service.start();
    expect_cut_off();
    const Client client(pool);
    writer.expect_kept(client);
    EXPECT_EQ(client.read("mapped"), "next");
    EXPECT_EQ(client.read("new"), "acknowledged");
  }

  void expect_the_verifier_killed(const std::function<void()>& while_unbound) {
    const size_t killed = kernel_logged("killing the verifier").size();
    {
      const Unbound unbound(dax_device());
      while_unbound();
      EXPECT_GT(kernel_logged("killing the verifier").size(), killed);
    }
    service.systemctl("stop");
    service.start();
    EXPECT_EQ(Client(pool).read("f"), "text");
  }
};

TEST_F(Removal, UnbindingTheDeviceFailsItsClientsAndLosesNothing) {
  expect_a_clean_stop(dax_device());
}

// As `ndctl disable-namespace` does. The device's own mappings then end before the module is told.
TEST_F(Removal, SoDoesDisablingItsNamespace) { expect_a_clean_stop(dax_device().parent_path()); }

TEST_F(Removal, AHungVerifierDoesNotHoldItUp) {
  Rival rival(pool, std::nullopt);
  const Client holder(pool);
  holder.create("f", "text");
  service.signal(SIGSTOP);
  rival.ask();
  expect_the_verifier_killed([&] { rival.join(); });
}

TEST_F(Removal, NorDoesOneThatNobodyWaitsForKeepTheDevice) {
  Client(pool).create("f", "text");
  ASSERT_EQ(Client(pool).read("f"), "text");
  service.signal(SIGSTOP);
  expect_the_verifier_killed([] {});
}

}  // namespace
}  // namespace arckfs_test
