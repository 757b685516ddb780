// The files that the kernel knows of. Each is kept as a handle, not open, so that there may be any
// number, and none keeps a removed file's space.
#pragma once

#include <fuse_lowlevel.h>

#include <arckfs/arckfs.hpp>
#include <map>

#include "corestate/base/mutex.h"
#include "libfs/internal.h"

namespace arckfs_internal::mounted {

class Inodes {
 public:
  explicit Inodes(arckfs* fs) : fs_(fs) {}

  // Counts one lookup. A file that reuses an inode number gets another number here, so that what
  // the kernel allowed for one file is never done to the next.
  fuse_ino_t remember(const arck::File& file, const struct stat& status);
  void forget(fuse_ino_t number, uint64_t lookups);

  // ESTALE if the file is gone.
  arck::Result<arck::File> open(fuse_ino_t number, int flags) const;
  // A file that is gone is as it was last seen, with no links: a FIFO may still be open. Throws.
  struct stat status(fuse_ino_t number);

 private:
  struct Known {
    arckfs_handle handle;
    uint64_t lookups;
    struct stat last_seen;
  };

  arckfs* const fs_;
  Mutex mutex_;
  std::map<std::pair<uint32_t, uint64_t>, Known> known_
      ABSL_GUARDED_BY(mutex_);  // a fuse_ino_t is a Known's address
};

}  // namespace arckfs_internal::mounted
