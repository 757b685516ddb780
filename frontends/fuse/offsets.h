// Lets a descriptor of the mount write at the offset of a client's open file, so that neither
// overwrites what the other wrote. The client asks with an ioctl, which carries the file's ticket.
//
// The kernel has its own offset, and does not say whether a write is at that or is a pwrite(). So a
// write goes through the client's file if it starts at that file's offset; or, if the file is
// write-only, where the kernel's offset should be by now.
#pragma once

#include <arckfs/arckfs.hpp>
#include <map>

#include "corestate/base/mutex.h"
#include "frontends/common/mount_protocol.h"

namespace arckfs_internal {

// The kernel sends a file's writes one at a time.
struct SharedOffset {
  // Whether a write at `start` should go through `file`.
  bool takes(off_t start) const;

  arck::File file;
  off_t position;  // The kernel's, after the latest such write.
};

// The shared offsets, by the server's handle for each descriptor of the mount.
class SharedOffsets {
 public:
  // `own` is the server's file for it. Returns 0 or a negative errno.
  int add(arckfs* fs, uint64_t handle, const arck::File& own,
          const frontends::OffsetRequest& request);
  // Null if it has none. Good until remove().
  SharedOffset* find(uint64_t handle);
  void remove(uint64_t handle);

 private:
  Mutex mutex_;
  std::map<uint64_t, SharedOffset> offsets_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace arckfs_internal
