// Lays a pool out, and reads a superblock without trusting it.
#pragma once

#include <memory>

#include "corestate/pool.h"
#include "corestate/result.h"

namespace arckfs_internal {

inline constexpr uint64_t kHugePageBytes = 2 << 20;
inline constexpr uint64_t kMinPoolBytes = 16 << 20;
inline constexpr uint64_t kMaxPoolBytes = (uint64_t{1} << 32) * kPageBytes - kHugePageBytes;

using Superblocks = std::array<arckfs_superblock, ARCKFS_SUPERBLOCKS>;

arckfs_geometry plan_geometry(PageNumber pages);
uint64_t superblock_checksum(const arckfs_superblock& superblock);
bool is_intact(const arckfs_superblock& superblock);

inline uint64_t pool_bytes(const arckfs_superblock& superblock) {
  return superblock.geometry.regions[0].end * kPageBytes;
}

// What stat() says of the pool's files.
dev_t st_dev_of(const arckfs_superblock& superblock);

// The better copy, if this version can use it on a medium of that size.
Result<arckfs_superblock> choose_superblock(const Superblocks& copies, uint64_t medium_bytes);

// The same, from an open file or DAX device. It spares the stack, which may be a signal handler's.
Result<std::unique_ptr<arckfs_superblock>> read_superblock(int fd);

}  // namespace arckfs_internal
