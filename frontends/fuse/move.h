// The move of a client's open file to one of the kernel's, as frontends/common/mount_protocol.h
// describes. The server holds the client's file from then on, so that its locks last as long as the
// kernel's open file, and are that file's own.
#pragma once

#include <arckfs/arckfs.hpp>
#include <memory>
#include <optional>

#include "corestate/base/mutex.h"
#include "frontends/common/mount_protocol.h"

namespace arckfs_internal::mounted {

// The record locks of one process, or of one open file, on one file. They are the open-file locks
// of a file that is kept for them.
struct LockOwner {
  arck::File file;
  uint64_t taken_through;  // the latest fuse_file_info::fh; guarded by the server's locks_mutex
  int takers = 0;          // requests that are setting a lock through it; guarded likewise
};

class Move {
 public:
  // `own` is the server's file for the kernel's. Returns 0 or a negative errno.
  int begin(arckfs* fs, const arck::File& own, const arckfs_ticket& ticket);
  // Whether `end`, an encoded MoveEnd, is meant for the move that has begun here.
  bool is_named_by(int64_t end);
  // Returns the offset for the kernel to go on from, or a negative errno.
  off_t finish(int64_t end);

  // The client's file, or null if no move has begun.
  std::shared_ptr<LockOwner> lock_owner();
  // The same, but only for the first caller since begin().
  std::shared_ptr<LockOwner> introduce_lock_owner();
  // The position in a directory that the kernel means.
  off_t true_cookie(off_t cookie);

 private:
  Mutex mutex_;
  std::shared_ptr<LockOwner> moving_ ABSL_GUARDED_BY(mutex_);
  bool introduced_ ABSL_GUARDED_BY(mutex_) = false;
  bool marked_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<off_t> offset_ ABSL_GUARDED_BY(mutex_);  // as it was taken
};

}  // namespace arckfs_internal::mounted
