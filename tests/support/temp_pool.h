// A fresh pool for one test, which must leave it clean.
#pragma once

#include <arckfs/arckfs.h>

#include <cstdint>
#include <memory>
#include <string>

#include "admin/mkfs/mkfs.h"
#include "tests/support/temp_directory.h"
#include "tests/support/verifier.h"

namespace arckfs_test {

using arckfs_internal::Persistence;
using arckfs_internal::admin::FormatOptions;

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

// Whether ARCKFS_TEST_DEVICE names DAX devices, or files on one, with commas between them. Each
// TempPool then overwrites a free one. Otherwise it is a file in shared memory.
bool on_device();
// Whether those are served through the module, as they are unless ARCKFS_TEST_HOSTED is set.
bool in_kernel();

// Overwrites whatever is there; throws if it cannot. If ARCKFS_TEST_ADD names a device or a file
// beside it, half of the pool is there.
void format(const std::string& medium, FormatOptions options);
// Runs fsck, which takes the pool out of service, and returns the bytes in use.
uint64_t expect_clean(const std::string& medium);

// A pool that something else has made and serves.
struct Served {
  std::string path;
};

// Declare it before its clients and child processes, so that they end first. Its destructor fails
// the test unless fsck is clean and nothing was rolled back, then stops the verifier and removes
// the directory.
class TempPool {
 public:
  // A hosted pool's verifier starts on demand, and gets no options.
  explicit TempPool(const FormatOptions& options = {.bytes = 64 * kMiB},
                    Arguments verifier_options = evict_nobody());
  // Checks only for rollbacks, and leaves the pool in service.
  explicit TempPool(Served pool) : path_(std::move(pool.path)) {}
  ~TempPool();
  TempPool(const TempPool&) = delete;
  TempPool& operator=(const TempPool&) = delete;

  const std::string& path() const { return path_; }
  // The file or device that holds the pool's bytes.
  const std::string& medium() const { return medium_; }
  // The directory that holds the pool; a test may put its own files there.
  const std::string& directory() const { return directory_.path(); }

  // For a test that provokes rollbacks: how many there should have been by the end.
  void expect_rollbacks(uint64_t count) { expected_rollbacks_ = count; }

  // Runs fsck now, and returns the bytes in use. No client may be attached.
  uint64_t expect_clean() const;

  // Only in the kernel.
  Child& verifier() const { return verifier_->process(); }
  // A hosted pool must have no clients.
  void restart_verifier() const;

 private:
  void expect_no_other_rollbacks() const;

  TempDirectory directory_;
  std::string medium_;
  std::string path_;
  Arguments verifier_options_;
  mutable std::unique_ptr<Verifier> verifier_;
  uint64_t expected_rollbacks_ = 0;
};

}  // namespace arckfs_test
