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

  // Counts the one lookup of an offer's directory, which is not in the pool, and so acts as if
  // gone.
  fuse_ino_t remember_offer(const arckfs_ticket& ticket, const struct stat& status);
  static bool is_offer(fuse_ino_t number);
  // Gives zeros after the first time.
  arckfs_ticket take_offer(fuse_ino_t number);

  // ESTALE if the file is gone.
  arck::Result<arck::File> open(fuse_ino_t number, int flags) const;
  // A file that is gone is as it was last seen, with no links: a FIFO may still be open. Throws.
  struct stat status(fuse_ino_t number);

 private:
  struct Known {
    arckfs_handle handle;  // an offer's has no inode
    uint64_t lookups;
    struct stat last_seen;
    arckfs_ticket offered{};
  };

  arckfs* const fs_;
  Mutex mutex_;
  uint64_t offers_ ABSL_GUARDED_BY(mutex_) = 0;  // that there have ever been
  std::map<std::pair<uint32_t, uint64_t>, Known> known_
      ABSL_GUARDED_BY(mutex_);  // a fuse_ino_t is a Known's address
};

}  // namespace arckfs_internal::mounted
