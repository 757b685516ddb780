// Formats a temporary pool, and checks it when the test ends.
#include "tests/support/temp_pool.h"

#include <gtest/gtest.h>

#include <arckfs/arckfs.hpp>
#include <stdexcept>

#include "verifier/fsck.h"

namespace arckfs_test {

TempPool::TempPool(const FormatOptions& options) : path_(directory_.path() + "/pool") {
  const auto formatted = arckfs_internal::format_pool(path_, options);
  if (!formatted.ok()) throw std::runtime_error(path_ + ": " + formatted.failure().cause);
}

TempPool::~TempPool() {
  // First, because fsck settles what dead clients left, and that may roll something back.
  expect_clean();
  expect_no_other_rollbacks();
}

uint64_t TempPool::expect_clean() const {
  auto report = arckfs_internal::check_pool(path_);
  if (!report.ok()) {
    ADD_FAILURE() << "fsck: " << report.failure().cause;
    return 0;
  }
  EXPECT_EQ(report->problem_count, 0U) << "fsck: " << testing::PrintToString(report->problems);
  return report->bytes_used;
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
