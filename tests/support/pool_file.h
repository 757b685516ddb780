// Reads a pool's tables from its file, and so makes no request. Not for a pool on a device.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "corestate/format/format.h"
#include "tests/support/child.h"
#include "tests/support/temp_pool.h"

namespace arckfs_test {

class PoolFile {
 public:
  explicit PoolFile(const TempPool& pool)
      : file_(open(pool.medium().c_str(), O_RDONLY | O_CLOEXEC)),
        geometry_(read<arckfs_superblock>(0).geometry) {}
  PoolFile(const PoolFile&) = delete;
  ~PoolFile() { close(file_); }

  arckfs_state state() const { return read<arckfs_state>(geometry_.state); }
  arckfs_owner owner_of(uint32_t page) const { return read<arckfs_owner>(geometry_.owners, page); }

 private:
  // An element of the array that starts at that page.
  template <typename T>
  T read(uint64_t page, uint64_t index = 0) const {
    T value{};
    const auto offset = static_cast<off_t>(page * ARCKFS_PAGE_BYTES + index * sizeof value);
    require(pread(file_, &value, sizeof value, offset) == sizeof value, "read the pool's file");
    return value;
  }

  const int file_;
  const arckfs_geometry geometry_;
};

}  // namespace arckfs_test
