// The layout of a pool that a test makes in memory.
#pragma once

#include "corestate/device/superblock.h"

namespace arckfs_internal {

// For one device, of a valid size.
inline arckfs_geometry plan_geometry(uint64_t bytes) {
  arckfs_geometry geometry{};
  ARCKFS_CHECK(extend_geometry(geometry, 0, bytes) && lay_out_tables(geometry));
  return geometry;
}

}  // namespace arckfs_internal
