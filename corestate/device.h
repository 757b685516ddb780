// A pool's file or DAX device, mapped through libpmem2, which knows what makes a store to it
// durable. Clients are told the answer and do not load libpmem2, whose dependencies slow a
// program's start.
#pragma once

#include <memory>

#include "corestate/persistence.h"
#include "corestate/result.h"

struct pmem2_map;

namespace arckfs_internal {

class Device {
 public:
  // Maps all of it, in whole huge pages. `fd` may be closed afterwards.
  static Result<Device> map(int fd);

  std::byte* base() const;
  uint64_t bytes() const;
  // Whether clients must map it with MAP_SYNC.
  bool synchronous() const { return synchronous_; }

  // What to do for a pool that was formatted with `asked`.
  Persistence resolve(Persistence asked) const {
    return asked == Persistence::kAuto ? native_ : asked;
  }
  // Whether that promises more than it gives on this medium.
  bool emulates(Persistence asked) const;

  // Moves a pool in tmpfs onto huge pages, if the kernel can. It takes about a second a gibibyte.
  void gather_huge_pages() const;

 private:
  struct Unmap {
    void operator()(pmem2_map* map) const;
  };

  std::unique_ptr<pmem2_map, Unmap> map_;
  Persistence native_ = Persistence::kMsync;
  bool synchronous_ = false;
};

}  // namespace arckfs_internal
