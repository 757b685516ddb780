// Lays a pool out, and reads a superblock without trusting it.
#pragma once

#include <algorithm>
#include <memory>

#include "corestate/base/result.h"
#include "corestate/views/pool.h"

namespace arckfs_internal::inline corestate {

inline constexpr PageNumber kLabelPage{ARCKFS_LABEL_PAGE};

inline constexpr uint64_t kMinPoolBytes = 16 << 20;
inline constexpr uint64_t kMaxPoolBytes = (uint64_t{1} << 32) * kPageBytes - kHugePageBytes;

using Superblocks = std::array<arckfs_superblock, ARCKFS_SUPERBLOCKS>;

// Adds to the end of a pool, which may have no pages yet, until the device has that many bytes in
// use. False if there would be too many regions or pages. The tables must then be laid out.
bool extend_geometry(arckfs_geometry& geometry, uint32_t device, uint64_t bytes);
// Puts the tables at the end of the last region. False if that is too small.
bool lay_out_tables(arckfs_geometry& geometry);
// The end of the last region that lies on the device.
uint64_t device_bytes(const arckfs_geometry& geometry, uint32_t device);

// Calls visit(part) for each part of a run of the pool's pages that lies in one region.
template <typename Extent, typename Visit>
void for_each_part(const arckfs_geometry& geometry, Extent run, Visit visit) {
  while (run.count != 0) {
    const PageNumber end{geometry.regions[arckfs_region_of(&geometry, run.first)].end};
    const uint32_t count = run.first < end ? std::min(run.count, end - run.first) : run.count;
    visit(Extent{run.first, count});
    run = {run.first + count, run.count - count};
  }
}

uint64_t superblock_checksum(const arckfs_superblock& superblock);
bool is_intact(const arckfs_superblock& superblock);

inline bool is_current(const arckfs_superblock& superblock) {
  return superblock.version == ARCKFS_FORMAT_VERSION;
}

inline uint64_t pool_bytes(const arckfs_superblock& superblock) {
  return superblock.geometry.pages * kPageBytes;
}

// What stat() says of the pool's files.
dev_t st_dev_of(const arckfs_superblock& superblock);

// The intact copy of the superblock with the higher sequence number, if this version can use it on
// a medium of that size. One of an older version gets the layout that it will have once migrated.
Result<arckfs_superblock> choose_superblock(const Superblocks& copies, uint64_t medium_bytes);

// Reads from the first 2 MiB of a file or DAX device. Bytes past a file's end are left as they are.
Status read_pages(int fd, PageNumber first, void* to, size_t bytes);

// As choose_superblock(), from an open file or DAX device. It spares the stack, which may be a
// signal handler's.
Result<std::unique_ptr<arckfs_superblock>> read_superblock(int fd);

// Fails, naming the first feature, unless this mask of unknown features is empty.
Status refuse_features(uint64_t unknown);

}  // namespace arckfs_internal::inline corestate
