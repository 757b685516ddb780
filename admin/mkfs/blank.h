// Files and DAX devices that are about to become part of a pool.
#pragma once

#include "corestate/device/room.h"
#include "corestate/device/storage.h"

namespace arckfs_internal::admin {

// Zeroes memory that may hold a pool. A crash leaves all of that pool, or no pool.
void erase_memory(std::byte* base, uint64_t bytes, Persistence mode);

// How much of a file or device to use: `wanted`, rounded down to 2 MiB, or if that is zero all of a
// DAX device. Refuses what there is no room for.
// Its file system must have room for `besides` too.
Result<uint64_t> size_for(int fd, uint64_t wanted, uint64_t besides = 0);
// Makes a file or device that long, with zeros from `kept` on.
Status extend_with_zeros(int fd, uint64_t kept, uint64_t bytes);

// The devices that mkfs or grow adds. add() refuses what it can foresee, before anything is
// destroyed.
class Blanks {
 public:
  // `files` are those that the pool has already.
  explicit Blanks(DeviceFiles files = {}) : files_(std::move(files)), kept_(files_.size()) {}

  // Takes one more device, and extends the geometry over it. EEXIST if something is there, unless
  // `force`.
  Status add(const std::string& path, uint64_t wanted, bool force, arckfs_geometry& geometry);
  // Erases the new ones, maps them all, and labels the new ones.
  Result<Storage> prepare(const arckfs_superblock& superblock, mode_t mode);
  // Makes them durable, and gives new files their names, the first device last.
  Status publish(const Storage& storage) const;

 private:
  Status claim(DeviceFile& file, bool force);

  DeviceFiles files_;
  const size_t kept_;
  std::array<Descriptor, ARCKFS_MAX_DEVICES> directories_;  // of each file that has no name yet
};

}  // namespace arckfs_internal::admin
