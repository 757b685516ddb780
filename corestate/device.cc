#include "corestate/device.h"

#include <libpmem2.h>
#include <linux/magic.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <absl/cleanup/cleanup.h>

#include "corestate/superblock.h"

namespace arckfs_internal {

Result<Device> Device::map(int fd) {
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
  madvise(device.base(), device.bytes(), MADV_DONTDUMP);

  struct stat info {};
  struct statfs file_system {};
  if (fstat(fd, &info) != 0 || fstatfs(fd, &file_system) != 0) {
    return system_failure("cannot examine the pool");
  }
  const pmem2_granularity granularity = pmem2_map_get_store_granularity(map);
  if (S_ISREG(info.st_mode) &&
      (file_system.f_type == TMPFS_MAGIC || file_system.f_type == HUGETLBFS_MAGIC)) {
    device.native_ = Persistence::kVolatile;
  } else if (granularity != PMEM2_GRANULARITY_PAGE) {
    device.native_ =
        granularity == PMEM2_GRANULARITY_BYTE ? Persistence::kEadr : Persistence::kFlush;
    device.synchronous_ = S_ISREG(info.st_mode);
  }
  return device;
}

std::byte* Device::base() const {
  return static_cast<std::byte*>(pmem2_map_get_address(map_.get()));
}

uint64_t Device::bytes() const { return pmem2_map_get_size(map_.get()); }

bool Device::emulates(Persistence asked) const {
  const Persistence mode = resolve(asked);
  return mode != native_ && mode != Persistence::kVolatile &&
         !(mode == Persistence::kFlush && native_ == Persistence::kEadr) &&
         !(mode == Persistence::kMsync && synchronous_);
}

void Device::gather_huge_pages() const {
  if (native_ != Persistence::kVolatile) return;
  // One at a time, since a failure would end the whole range. Holes are never collapsed, and a
  // preallocated page counts as one until it has been touched.
  for (uint64_t at = 0; at < bytes(); at += kHugePageBytes) {
    static_cast<void>(*static_cast<volatile std::byte*>(base() + at));
    madvise(base() + at, kHugePageBytes, MADV_COLLAPSE);
  }
}

void Device::Unmap::operator()(pmem2_map* map) const { pmem2_map_delete(&map); }

}  // namespace arckfs_internal
