// The files or DAX devices that a pool lies on. The first names the others.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "corestate/base/mapping.h"
#include "corestate/device/superblock.h"

namespace arckfs_internal {

struct DeviceFile {
  std::string path;
  Descriptor fd;
};
using DeviceFiles = std::vector<DeviceFile>;

// Of the first device, for any other.
constexpr PageNumber path_page(uint32_t device) { return ARCKFS_PATH_PAGES + device - 1; }
// The second copy of a label or a path.
constexpr PageNumber twin_of(PageNumber page) {
  return page - ARCKFS_LABEL_PAGE + ARCKFS_TWIN_PAGES;
}

// For a failure that concerns one of them. The first is named by whoever reports it.
Failure about_device(const DeviceFiles& devices, size_t number, Failure failure);

// `first` is open on the first, and is duplicated. Refuses any other that is not the pool's own.
Result<DeviceFiles> open_devices(const std::string& path, int first,
                                 const arckfs_superblock& superblock);

// All the pool's pages, in order.
Result<Mapping> map_regions(const DeviceFiles& devices, const arckfs_geometry& geometry,
                            Mapping::Kind kind);

}  // namespace arckfs_internal
