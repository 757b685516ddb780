// Formats a temporary pool, and checks it when the test ends.
#include "tests/support/temp_pool.h"

#include <gtest/gtest.h>
#include <sys/stat.h>

#include <arckfs/arckfs.hpp>
#include <filesystem>
#include <set>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "admin/fsck/fsck.h"
#include "controller/rendezvous/stop.h"
#include "tests/support/seed.h"

namespace arckfs_test {
namespace {

std::set<std::string> devices_in_use;

std::string free_device() {
  std::istringstream devices(variable("ARCKFS_TEST_DEVICE"));
  for (std::string device; std::getline(devices, device, ',');) {
    if (!devices_in_use.contains(device)) return device;
  }
  throw std::runtime_error("this test needs more devices than ARCKFS_TEST_DEVICE names");
}

std::vector<std::string> added_to(const std::string& medium) {
  const std::string added = variable("ARCKFS_TEST_ADD");
  if (added.empty()) return {};
  return {std::filesystem::path(medium).parent_path() / added};
}

}  // namespace

bool on_device() { return !variable("ARCKFS_TEST_DEVICE").empty(); }
bool in_kernel() { return on_device() && variable("ARCKFS_TEST_HOSTED").empty(); }

void format(const std::string& medium, FormatOptions options) {
  options.force = true;
  if (const std::vector<std::string> added = added_to(medium); !added.empty()) {
    options.more_devices = added;
    options.bytes = std::max<uint64_t>(options.bytes / 2 + 2 * kMiB, 16 * kMiB);
  }
  const auto formatted = arckfs_internal::admin::format_pool(medium, options);
  if (!formatted.ok()) throw std::runtime_error(medium + ": " + formatted.failure().cause);
}

uint64_t expect_clean(const std::string& medium) {
  auto report = arckfs_internal::admin::check_pool(medium);
  if (!report.ok()) {
    ADD_FAILURE() << "fsck: " << report.failure().cause;
    return 0;
  }
  EXPECT_EQ(report->problem_count, 0U) << "fsck: " << testing::PrintToString(report->problems);
  return report->bytes_used;
}

TempPool::TempPool(const FormatOptions& options, Arguments verifier_options)
    : medium_(on_device() ? free_device() : directory_.path() + "/pool"),
      path_(in_kernel() ? node_of(medium_) : medium_),
      verifier_options_(std::move(verifier_options)) {
  format(medium_, options);
  if (!on_device()) return;
  // mkfs leaves a device's mode alone, and a hosted pool's clients open every device.
  std::vector<std::string> devices = added_to(medium_);
  devices.push_back(medium_);
  for (const std::string& device : devices) {
    require(chmod(device.c_str(), in_kernel() ? 0600 : options.mode) == 0, "chmod " + device);
  }
  if (in_kernel()) restart_verifier();
  devices_in_use.insert(medium_);
}

TempPool::~TempPool() {
  // First, because fsck settles what dead clients left, and that may roll something back.
  if (!medium_.empty()) {
    EXPECT_NO_THROW(expect_clean());
  }
  expect_no_other_rollbacks();
  devices_in_use.erase(medium_);
}

void TempPool::restart_verifier() const {
  if (path_ == medium_) {
    EXPECT_TRUE(arckfs_internal::controller::stop_verifier(medium_).ok());
    return;
  }
  verifier_.reset();
  verifier_ = std::make_unique<Verifier>(medium_, verifier_options_);
}

uint64_t TempPool::expect_clean() const {
  const uint64_t bytes_used = arckfs_test::expect_clean(medium_);
  if (verifier_) restart_verifier();
  return bytes_used;
}

void TempPool::expect_no_other_rollbacks() const {
  const auto pool = arck::Pool::attach(path_);
  ASSERT_TRUE(pool) << arck::Pool::attach_error();
  const auto status = pool->status();
  ASSERT_EQ(status.error(), 0);
  EXPECT_EQ(status->rollbacks, expected_rollbacks_)
      << "the latest: " << status->rollback_rule << ", inode " << status->rollback_inode
      << ", process " << status->rollback_pid;
}

}  // namespace arckfs_test
