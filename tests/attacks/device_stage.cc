// The verifier is a thread that stays root. The test's own thread takes the part of each user in
// turn, with no capability, so the module sees what it would see of that user's process.
#include "tests/attacks/device_stage.h"
#include "corestate/device/device.h"

#include <sys/syscall.h>

#include <arckfs/arckfs.hpp>
#include <future>
#include <thread>

#include "controller/hosted/platform.h"
#include "controller/rendezvous/node.h"
#include "tests/support/child.h"
#include "tests/support/seed.h"
#include "verifier/daemon/service.h"

namespace arckfs_test {
namespace {

using namespace arckfs_internal;              // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::admin;       // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::controller;  // NOLINT(google-build-using-namespace)
using namespace arckfs_internal::service;     // NOLINT(google-build-using-namespace)

// libc's wrappers would change every thread.
void act_as(uid_t uid, gid_t gid) {
  require(syscall(SYS_setresuid, -1, 0, -1) == 0 && syscall(SYS_setgroups, 0, nullptr) == 0 &&
              syscall(SYS_setresgid, -1, gid, -1) == 0 && syscall(SYS_setresuid, -1, uid, -1) == 0,
          "changing user");
}

const std::string& device_path() {
  static const std::string kDevices = variable("ARCKFS_TEST_DEVICE");
  static const std::string kFirst = kDevices.substr(0, kDevices.find(','));
  return kFirst;
}

std::byte* device_memory() {
  static Result<Device> device = Device::map(Descriptor(open(device_path().c_str(), O_RDWR)).get());
  return device->base();
}

class DeviceStage : public Stage {
 public:
  explicit DeviceStage(std::span<const std::byte> image)
      : superblock_(*reinterpret_cast<const arckfs_superblock*>(image.data())) {
    std::memcpy(device_memory(), image.data(), image.size());
    arckfs_tables_locate(&tables_, nullptr, device_memory(), &superblock_.geometry);
  }
  ~DeviceStage() override { stop(); }

  arckfs* attach(uid_t uid, gid_t gid, const char* trust_group) override {
    if (!verifier_.joinable()) start();
    act_as(uid, gid);
    users_.emplace_back(uid, gid);
    arckfs* fs =
        arck::Pool::attach(device_path(), ARCKFS_NO_PROTECT, trust_group).value().release();
    ARCKFS_CHECK(is_in_kernel(fs));
    arckfs_umask(fs, 0);
    return fs;
  }

  void detach(arckfs* fs) override {
    arckfs_detach(fs);
    users_.pop_back();
    act_as(users_.back().first, users_.back().second);
  }

  void reap() override { stop(); }

  FsckReport fsck() override {
    stop();
    return *check_memory(device_memory(), superblock_, Persistence::kFlush, {});
  }

  arckfs_tables& tables() override {
    arckfs_tables_count(&tables_);
    return tables_;
  }

 private:
  static bool is_in_kernel(arckfs* fs) {
    arckfs_status status{};
    status.size = sizeof status;
    return arckfs_get_status(fs, &status) == 0 && std::string_view(status.controller) == "kernel";
  }

  void start() {
    std::promise<void> ready;
    verifier_ = std::thread([&ready] {
      static const volatile sig_atomic_t kNever = 0;
      const Service service{ARCKFS_MAX_TERM_NS, false, kNever, [&] { ready.set_value(); }, [] {}};
      ARCKFS_CHECK(serve_in_kernel(*hosted::PoolFile::open(device_path()), service).ok());
    });
    ready.get_future().wait();
  }

  // The module has the verifier settle everything first.
  void stop() {
    if (!verifier_.joinable()) return;
    struct stat device {};
    ARCKFS_CHECK(stat(device_path().c_str(), &device) == 0 && *stop_in_module(device.st_rdev));
    verifier_.join();
    for (const arckfs_client_record& client : std::span(tables_.clients, tables_.client_count)) {
      ARCKFS_CHECK(client.serial == 0);
    }
  }

  const arckfs_superblock superblock_;
  arckfs_tables tables_{};
  std::vector<std::pair<uid_t, gid_t>> users_{{0, 0}};
  std::thread verifier_;
};

}  // namespace

std::unique_ptr<Stage> stage_on_device(std::span<const std::byte> image) {
  return std::make_unique<DeviceStage>(image);
}

}  // namespace arckfs_test
