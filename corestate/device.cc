#include "corestate/device.h"

#include <libpmem2.h>
#include <linux/magic.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <absl/cleanup/cleanup.h>

#include <filesystem>
#include <fstream>

#include "corestate/superblock.h"

namespace arckfs_internal {

Result<Device> Device::map(int fd) {
  struct stat info {};
  if (fstat(fd, &info) != 0) return system_failure("cannot examine the pool");
  return is_dax_device(info) ? map_dax(fd, info) : map_file(fd);
}

// libpmem2 refuses a device that is not an NVDIMM's, such as one of volatile CXL memory.
Result<Device> Device::map_dax(int fd, const struct stat& info) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::canonical(sysfs_path(info), error);
  uint64_t bytes = 0;
  if (!(std::ifstream(folder / "size") >> bytes)) {
    return Failure{EIO, "cannot read the device's size in " + sysfs_path(info)};
  }
  Result<Mapping> mapping = Mapping::of_pool(fd, bytes & -kHugePageBytes, Mapping::kPlain);
  if (!mapping.ok()) return mapping.failure();
  Device device;
  device.memory_ = {mapping->base(), mapping->bytes()};
  device.dax_ = std::move(*mapping);
  device.native_ = Persistence::kVolatile;
  if (!(std::ifstream(folder / "numa_node") >> device.node_)) device.node_ = -1;
  for (std::filesystem::path at = folder; at.has_relative_path(); at = at.parent_path()) {
    if (!at.parent_path().filename().string().starts_with("ndbus")) continue;
    std::string domain;
    std::ifstream(at / "persistence_domain") >> domain;
    device.native_ = domain == "cpu_cache" ? Persistence::kEadr : Persistence::kFlush;
  }
  return device;
}

Result<Device> Device::map_file(int fd) {
  pmem2_source* source = nullptr;
  pmem2_config* config = nullptr;
  const absl::Cleanup release = [&] {
    pmem2_config_delete(&config);
    pmem2_source_delete(&source);
  };
  size_t bytes = 0;
  pmem2_map* map = nullptr;
  if (pmem2_source_from_fd(&source, fd) != 0 || pmem2_source_size(source, &bytes) != 0 ||
      pmem2_config_new(&config) != 0 ||
      pmem2_config_set_length(config, bytes & -kHugePageBytes) != 0 ||
      pmem2_config_set_required_store_granularity(config, PMEM2_GRANULARITY_PAGE) != 0 ||
      pmem2_map_new(&map, config, source) != 0) {
    return Failure{EIO, std::string("cannot map the pool: ") + pmem2_errormsg()};
  }
  Device device;
  device.map_.reset(map);
  device.memory_ = {static_cast<std::byte*>(pmem2_map_get_address(map)), pmem2_map_get_size(map)};
  madvise(device.base(), device.bytes(), MADV_DONTDUMP);

  struct statfs file_system {};
  if (fstatfs(fd, &file_system) != 0) return system_failure("cannot examine the pool");
  const pmem2_granularity granularity = pmem2_map_get_store_granularity(map);
  if (file_system.f_type == TMPFS_MAGIC || file_system.f_type == HUGETLBFS_MAGIC) {
    device.native_ = Persistence::kVolatile;
  } else if (granularity != PMEM2_GRANULARITY_PAGE) {
    device.native_ =
        granularity == PMEM2_GRANULARITY_BYTE ? Persistence::kEadr : Persistence::kFlush;
    device.synchronous_ = true;
    if (pmem2_source_numa_node(source, &device.node_) != 0) device.node_ = -1;
  }
  return device;
}

void Device::gather_huge_pages() const {
  if (native_ != Persistence::kVolatile || !map_) return;
  // One at a time, since a failure would end the whole range. Holes are never collapsed, and a
  // preallocated page counts as one until it has been touched.
  for (uint64_t at = 0; at < bytes(); at += kHugePageBytes) {
    static_cast<void>(*static_cast<volatile std::byte*>(base() + at));
    madvise(base() + at, kHugePageBytes, MADV_COLLAPSE);
  }
}

void Device::Unmap::operator()(pmem2_map* map) const { pmem2_map_delete(&map); }

}  // namespace arckfs_internal
