// Makes a stopped pool larger. A crash leaves it whole, at one size or the other.
#pragma once

#include <string>
#include <vector>

#include "corestate/device/superblock.h"

namespace arckfs_internal::admin {

struct GrowOptions {
  // Of each device that is added; or with none, of each that the pool has. Zero takes the whole of
  // a DAX device.
  uint64_t bytes = 0;
  std::vector<std::string> more_devices{};
  bool force = false;  // overwrite what is at those
};

struct Grown {
  uint64_t bytes_before;
  uint64_t bytes;
};

// Fails with EBUSY while programs are attached.
Result<Grown> grow_pool(const std::string& path, const GrowOptions& options);

// The superblock that follows `old`. Its tables lie wholly in the new pages.
Result<arckfs_superblock> plan_growth(const arckfs_superblock& old, arckfs_geometry extended);

// Moves the tables, and commits the new superblock. The pool has been recovered, and its new pages
// hold zeros.
Status grow_memory(std::byte* base, const arckfs_geometry& old, const arckfs_superblock& grown,
                   Persistence mode);

}  // namespace arckfs_internal::admin
