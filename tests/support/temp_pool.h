// A fresh pool for one test, which must leave it clean.
#pragma once

#include <arckfs/arckfs.h>

#include <cstdint>
#include <string>

#include "tests/support/temp_directory.h"
#include "verifier/mkfs.h"

namespace arckfs_test {

using arckfs_internal::FormatOptions;
using arckfs_internal::Persistence;

inline constexpr int64_t kKiB = 1024;
inline constexpr int64_t kMiB = 1024 * kKiB;
inline constexpr int64_t kGiB = 1024 * kMiB;

// Declare it before its clients and child processes, so that they end first. Its destructor fails
// the test unless fsck is clean and nothing was rolled back, then stops the verifier and removes
// the directory.
class TempPool {
 public:
  explicit TempPool(const FormatOptions& options = {.bytes = 64 * kMiB});
  ~TempPool();
  TempPool(const TempPool&) = delete;
  TempPool& operator=(const TempPool&) = delete;

  const std::string& path() const { return path_; }
  // The directory that holds the pool; a test may put its own files there.
  const std::string& directory() const { return directory_.path(); }

  // For a test that provokes rollbacks: how many there should have been by the end.
  void expect_rollbacks(uint64_t count) { expected_rollbacks_ = count; }

  // Runs fsck now, and returns the bytes in use. No client may be attached.
  uint64_t expect_clean() const;

 private:
  void expect_no_other_rollbacks() const;

  TempDirectory directory_;
  std::string path_;
  uint64_t expected_rollbacks_ = 0;
};

}  // namespace arckfs_test
