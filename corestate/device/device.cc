// Devices are examined through sysfs, and not libpmem2. That library refuses a device that is not
// an NVDIMM's, such as one of volatile CXL memory, and a variable in the environment can make it
// take any memory for eADR.
#include "corestate/device/device.h"

#include <linux/magic.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include <filesystem>
#include <fstream>

#include "corestate/base/units.h"

namespace arckfs_internal::inline corestate {
namespace {

template <typename T>
T attribute(const std::string& folder, const char* name, T otherwise) {
  T value{};
  return !folder.empty() && std::ifstream(folder + "/" + name) >> value ? value : otherwise;
}

}  // namespace

// The driver's ND_REGION_ASYNC has no file, but on x86-64 only this provider of a bus sets it.
NvdimmRegion NvdimmRegion::at(const std::string& folder) {
  NvdimmRegion region{attribute(folder, "read_only", 0) != 0,
                      attribute<std::string>(folder, "../provider", {}) == "virtio-pmem",
                      Persistence::kFlush};
  if (region.needs_host_flush || attribute<std::string>(folder, "devtype", {}) == "nd_volatile") {
    region.persistence = Persistence::kVolatile;
  } else if (attribute<std::string>(folder, "persistence_domain", {}) == "cpu_cache") {
    region.persistence = Persistence::kEadr;
  }
  return region;
}

Result<Device> Device::map(int fd) {
  struct stat info {};
  if (fstat(fd, &info) != 0) return system_failure("cannot examine the pool");
  Device device;
  device.raw_ = is_dax_device(info);
  device.find_in_sysfs(device.raw_ ? sysfs_path(info)
                                   : "/sys/dev/block/" + std::to_string(major(info.st_dev)) + ":" +
                                         std::to_string(minor(info.st_dev)));
  RETURN_IF_FAILED(device.raw_ ? device.map_raw(fd) : device.map_file(fd, info.st_size));
  if (!device.region_.empty()) RETURN_IF_FAILED(device.ask_region());
  return device;
}

void Device::find_in_sysfs(const std::string& link) {
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::canonical(link, error);
  folder_ = folder;
  for (std::filesystem::path at = folder; at.has_relative_path(); at = at.parent_path()) {
    if (at.parent_path().filename().string().starts_with("ndbus")) region_ = at;
  }
}

Status Device::map_raw(int fd) {
  const auto bytes = attribute<uint64_t>(folder_, "size", 0);
  if (bytes == 0) return Failure{EIO, "cannot read the device's size in " + folder_};
  memory_ = VALUE_OR_RETURN(Mapping::of_pool(fd, bytes & -kHugePageBytes, Mapping::kPlain));
  native_ = region_.empty() ? Persistence::kVolatile : Persistence::kFlush;
  node_ = attribute(folder_, "numa_node", -1);
  return kOk;
}

// Only MAP_SYNC promises that a line which is written back needs nothing more of the file system.
// It is refused with `dax` too where a host's page cache lies beneath, as with virtio-pmem.
Status Device::map_file(int fd, uint64_t bytes) {
  struct statfs file_system {};
  if (fstatfs(fd, &file_system) != 0) return system_failure("cannot examine the pool");
  const auto type = static_cast<uint32_t>(file_system.f_type);
  const bool in_memory = type == TMPFS_MAGIC || type == RAMFS_MAGIC || type == HUGETLBFS_MAGIC;
  if (!in_memory) {
    void* const probe =
        mmap(nullptr, kPageBytes, PROT_READ | PROT_WRITE, MAP_SHARED_VALIDATE | MAP_SYNC, fd, 0);
    if (probe == MAP_FAILED && errno != EOPNOTSUPP && errno != EINVAL) {
      return system_failure("cannot map the pool");
    }
    synchronous_ = probe != MAP_FAILED;
    if (synchronous_) munmap(probe, kPageBytes);
  }
  memory_ = VALUE_OR_RETURN(Mapping::of_pool(
      fd, bytes & -kHugePageBytes, synchronous_ ? Mapping::kSynchronous : Mapping::kPlain));
  native_ = in_memory      ? Persistence::kVolatile
            : synchronous_ ? Persistence::kFlush
                           : Persistence::kMsync;
  if (synchronous_) node_ = attribute(region_, "numa_node", -1);
  return kOk;
}

Status Device::ask_region() {
  const NvdimmRegion region = NvdimmRegion::at(region_);
  // The kernel makes a block device there read-only, but lets a DAX device be written.
  if (raw_ && region.read_only) {
    return Failure{EROFS, "its region is read-only: the NVDIMM may not keep what is written"};
  }
  if (native_ != Persistence::kFlush) return kOk;
  native_ = region.persistence;
  needs_host_flush_ = region.needs_host_flush;
  return kOk;
}

void Device::gather_huge_pages() const {
  if (native_ != Persistence::kVolatile || raw_ || synchronous_) return;
  // One at a time, since a failure would end the whole range. Holes are never collapsed, and a
  // preallocated page counts as one until it has been touched.
  for (uint64_t at = 0; at < bytes(); at += kHugePageBytes) {
    static_cast<void>(*static_cast<volatile std::byte*>(base() + at));
    madvise(base() + at, kHugePageBytes, MADV_COLLAPSE);
  }
}

}  // namespace arckfs_internal::inline corestate
