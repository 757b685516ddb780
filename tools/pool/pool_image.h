// A pool's own bytes, read-only. Looking a path up here takes no lease, and needs no verifier.
#pragma once

#include <optional>

#include "corestate/device/device_files.h"

namespace arckfs_internal::tools {

class PoolImage {
 public:
  // Under the kernel controller, only root can.
  static Result<PoolImage> open(const std::string& pool);

  const arckfs_superblock& superblock() const { return *superblock_; }
  const DeviceFiles& devices() const { return devices_; }
  std::optional<std::string> path_of(InodeNumber inode) const;

 private:
  DeviceFiles devices_;
  Mapping memory_;
  std::unique_ptr<arckfs_superblock> superblock_;
};

}  // namespace arckfs_internal::tools
