// Record locks, for the ways in that cannot let a call wait.
#pragma once

#include <arckfs/arckfs.h>

namespace arckfs_internal {

// As arckfs_lock(). A caller that does its own waiting, by asking again, may be told of a deadlock.
int lock_range(arckfs_file* file, int command, struct flock* lock, bool may_deadlock);

}  // namespace arckfs_internal
