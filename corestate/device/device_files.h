// The files or DAX devices that a pool lies on. The first names the others.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "corestate/base/mapping.h"
#include "corestate/device/superblock.h"

namespace arckfs_internal::inline corestate {

struct DeviceFile {
  std::string path;
  Descriptor fd;
};
using DeviceFiles = std::vector<DeviceFile>;

// The page of the first device that holds another device's path.
constexpr PageNumber path_page(uint32_t device) {
  return PageNumber{ARCKFS_PATH_PAGES + device - 1};
}
// The page that holds the backup of a label or a path.
constexpr PageNumber backup_of(PageNumber page) {
  return PageNumber{page - kLabelPage + ARCKFS_BACKUP_PAGES};
}

// Names the device in a failure's cause, unless it is the first, which whoever reports it names.
Failure about_device(const DeviceFiles& devices, size_t number, Failure failure);

// Opens all of a pool's devices, and refuses one that is not the pool's own. `first` is open on the
// first device, and is duplicated.
Result<DeviceFiles> open_devices(const std::string& path, int first,
                                 const arckfs_superblock& superblock);

// Maps all of the pool's pages, in order.
Result<Mapping> map_regions(const DeviceFiles& devices, const arckfs_geometry& geometry,
                            Mapping::Kind kind);

}  // namespace arckfs_internal::inline corestate
