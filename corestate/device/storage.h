// All of a pool, mapped by the verifier or a tool, and what its devices say about themselves.
#pragma once

#include "corestate/device/device_files.h"
#include "corestate/device/health.h"
#include "corestate/medium/file_sync.h"

namespace arckfs_internal::inline corestate {

class Storage {
 public:
  // Refuses devices that are too small, or that are not made durable in one way.
  static Result<Storage> map(DeviceFiles files, const arckfs_superblock& superblock);

  std::byte* base() const { return memory_.base(); }
  const arckfs_superblock& superblock() const { return *superblock_; }
  // For one that has replaced it on the medium, and has the same regions.
  void set_superblock(const arckfs_superblock& superblock) { *superblock_ = superblock; }
  const arckfs_geometry& geometry() const { return superblock_->geometry; }
  const DeviceFiles& files() const { return files_; }
  const Device& device(uint32_t number) const { return devices_[number]; }
  // As it was when the pool was mapped.
  const Health& health(uint32_t number) const { return healths_[number]; }
  arckfs_label& label(uint32_t number) const {
    return *reinterpret_cast<arckfs_label*>(device(number).base() + kLabelPage * kPageBytes);
  }
  // The NUMA node of each region, or -1.
  std::array<int32_t, ARCKFS_MAX_REGIONS> nodes() const;

  // Never kAuto.
  Persistence persistence() const;
  // Whether that promises more than it gives on this medium.
  bool emulated() const;
  // Whether clients must map it with MAP_SYNC.
  bool synchronous() const { return devices_[0].synchronous(); }

  // Whether no device is a DAX device.
  bool is_in_files() const { return std::ranges::none_of(devices_, &Device::is_raw); }

  // Makes a device part of the pool, once the superblock counts it.
  Status enrol(uint32_t number) const;
  // Raises each label's session number, so that an earlier copy of one device is refused beside the
  // others. First it restores any label or path that has been erased.
  Status begin_session() const;

  // Applies the functions of these names in corestate/device/room.h to each device.
  Status reserve_room() const;
  bool may_need_room() const;
  // Keeps this process's stores from the files, so that it needs no room.
  Status make_private() const;
  // In the mode kMsync, writes whatever is dirty, whoever stored it. A failure counts as a fence's.
  Status sync_files() const;

  // Each region, and then the start of each device.
  std::vector<Window> windows() const;
  Medium pool_medium() const { return {base(), pool_bytes(superblock()), persistence()}; }
  // A medium for the first 2 MiB of one device, which hold its label.
  Medium medium_of(uint32_t number) const {
    return {device(number).base(), kHugePageBytes, persistence()};
  }

 private:
  bool has_label(uint32_t number, PageNumber page) const;
  bool is_enrolled(uint32_t number) const;
  void note_home(Medium& first) const;

  DeviceFiles files_;
  std::vector<Device> devices_;
  std::vector<Health> healths_;
  std::unique_ptr<arckfs_superblock> superblock_;
  Mapping memory_;
  std::shared_ptr<FileSync> file_sync_;  // in the mode kMsync
  Persistence native_ = Persistence::kAuto;
};

Failure write_failure(int error);
// Why the pool has been stopped.
Failure failure_of(FileSync& sync);
// Fails if a load, a store or a fence has stopped the pool, in any process.
Status written(const Medium& medium);
// Fails if this process could not read a block. It saw zeros there, so its other findings are void.
Status read_whole(const Medium& medium);

// Replaces one copy of the superblock. A crash leaves it whole, or marked as being replaced.
void put_superblock(Medium& pool, arckfs_superblock& copy, const arckfs_superblock& superblock);
// Replaces both with one of a higher sequence number. All earlier stores are durable by then.
void replace_superblocks(Medium& pool, const arckfs_superblock& superblock);
// Replaces a copy that is older, or so marked. Nothing else may change until that has been done.
void catch_up_superblocks(Medium& pool, const arckfs_superblock& superblock);

}  // namespace arckfs_internal::inline corestate
