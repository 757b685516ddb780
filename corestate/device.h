// One file or DAX device, mapped, and what makes a store to it durable. For a file libpmem2
// says. Clients are told the answer and do not load libpmem2, whose dependencies slow a program's
// start.
#pragma once

#include <memory>
#include <span>

#include "corestate/mapping.h"
#include "corestate/persistence.h"

struct pmem2_map;

namespace arckfs_internal {

class Device {
 public:
  // Maps all of it, in whole huge pages. `fd` may be closed afterwards.
  static Result<Device> map(int fd);

  std::byte* base() const { return memory_.data(); }
  uint64_t bytes() const { return memory_.size(); }
  // Whether clients must map it with MAP_SYNC.
  bool synchronous() const { return synchronous_; }

  // What makes a store to it durable.
  Persistence native() const { return native_; }
  // The NUMA node whose processors are nearest, or -1.
  int node() const { return node_; }

  // Moves a pool in tmpfs onto huge pages, if the kernel can. It takes about a second a gibibyte.
  void gather_huge_pages() const;

 private:
  struct Unmap {
    void operator()(pmem2_map* map) const;
  };

  static Result<Device> map_file(int fd);
  static Result<Device> map_dax(int fd, const struct stat& info);

  std::span<std::byte> memory_;  // one of these two
  std::unique_ptr<pmem2_map, Unmap> map_;
  Mapping dax_;
  Persistence native_ = Persistence::kMsync;
  bool synchronous_ = false;
  int node_ = -1;
};

}  // namespace arckfs_internal
