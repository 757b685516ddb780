// Makes an empty pool.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "corestate/device/superblock.h"

namespace arckfs_internal::admin {

struct FormatOptions {
  // Of each device, rounded down to 2 MiB. Zero takes the whole of a DAX device.
  uint64_t bytes = 0;
  Persistence persistence = Persistence::kAuto;
  // Who may open the pool; the root directory lets the same people in. A DAX device keeps its own
  // mode, since whoever opens that goes around the controller.
  mode_t mode = 0600;
  bool force = false;  // overwrite what is there, unless it is a pool in use
  std::vector<std::string> more_devices{};
};

struct Formatted {
  uint64_t bytes;
  Persistence persistence;  // never kAuto
  bool emulated;            // the medium is less durable than `persistence` says
  bool maps_pages;          // if not, its files can be mapped only through the module
};

// A new file appears under `path` complete or not at all. Fails with EEXIST if something is there.
Result<Formatted> format_pool(const std::string& path, const FormatOptions& options);

// A superblock with a new UUID, and with no magic number yet.
arckfs_superblock new_superblock(const arckfs_geometry& geometry, Persistence asked);

// Formats memory that holds zeros. `mode` is how to make that durable.
void format_memory(std::byte* base, const arckfs_superblock& superblock, Persistence mode,
                   mode_t pool_mode);

}  // namespace arckfs_internal::admin
