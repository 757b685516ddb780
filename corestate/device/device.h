// One file or DAX device, mapped, and what makes a store to it durable. Clients are told the
// answer, and so need not read sysfs.
#pragma once

#include "corestate/base/mapping.h"
#include "corestate/medium/persistence.h"

namespace arckfs_internal::inline corestate {

// What sysfs says of an NVDIMM region.
struct NvdimmRegion {
  static NvdimmRegion at(const std::string& folder);

  bool read_only;
  // Its memory is a host's page cache, which only a request of the kernel's can make durable.
  bool needs_host_flush;
  Persistence persistence;  // of a store that a program makes to it
};

inline constexpr const char* kNeedsHostFlush =
    "it is on virtio-pmem, where a store lasts only once the kernel has asked the host to flush it";

class Device {
 public:
  // Maps all of it, in whole huge pages. `fd` may be closed afterwards.
  static Result<Device> map(int fd);

  std::byte* base() const { return memory_.base(); }
  uint64_t bytes() const { return memory_.bytes(); }
  // Whether it is a DAX device, and not a file.
  bool is_raw() const { return raw_; }
  // Whether clients must map it with MAP_SYNC.
  bool synchronous() const { return synchronous_; }

  // What makes a store to it durable.
  Persistence native() const { return native_; }
  // Whether that is kVolatile only because it is a DAX device on such a NvdimmRegion.
  bool needs_host_flush() const { return needs_host_flush_; }
  // The NUMA node whose processors are nearest, or -1.
  int node() const { return node_; }

  // In sysfs: the DAX device or the file's block device, and its NVDIMM region. Empty if none.
  const std::string& folder() const { return folder_; }
  const std::string& region() const { return region_; }

  // Moves a pool in tmpfs onto huge pages, if the kernel can. It takes about a second a gibibyte.
  void gather_huge_pages() const;

 private:
  void find_in_sysfs(const std::string& link);
  Status map_raw(int fd);
  Status map_file(int fd, uint64_t bytes);
  Status ask_region();

  Mapping memory_;
  Persistence native_ = Persistence::kMsync;
  bool raw_ = false;
  bool synchronous_ = false;
  bool needs_host_flush_ = false;
  int node_ = -1;
  std::string folder_;
  std::string region_;
};

}  // namespace arckfs_internal::inline corestate
