// The usual scene of a focused test: a fresh pool and two clients of it.
#pragma once

#include <gtest/gtest.h>

#include "tests/support/child.h"
#include "tests/support/client.h"

namespace arckfs_test {

struct TwoClients : testing::Test {
  TempPool pool;
  Client one{pool};
  Client two{pool};
};

// For INSTANTIATE_TEST_SUITE_P: a name for each value.
inline auto named(const Names& names) {
  return [names](const auto& test) { return names.at(test.index); };
}

// For arck::File::lock(). A length of zero reaches to the end of any file.
inline struct flock range(int16_t type, off_t start = 0, off_t length = 0) {
  struct flock lock {};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = start;
  lock.l_len = length;
  return lock;
}

inline int64_t free_bytes(const Client& client) {
  const struct statvfs space = client.pool().statvfs().value();
  return static_cast<int64_t>(space.f_bavail * space.f_frsize);
}

// Appends to a new file, in ever smaller pieces, until not one page more fits. Returns its size.
inline int64_t fill(const Client& client, const std::string& path) {
  const arck::File file = client.create(path);
  const std::string data = pattern(0, kMiB);
  int64_t size = 0;
  for (const int64_t bytes : {kMiB, 64 * kKiB, 4 * kKiB}) {
    int error = 0;
    while ((error = file.pwrite(data.data(), static_cast<size_t>(bytes), size).error()) == 0) {
      size += bytes;
    }
    EXPECT_EQ(error_name(error), "ENOSPC");
    EXPECT_EQ(file.stat()->st_size, size);
  }
  return size;
}

}  // namespace arckfs_test
