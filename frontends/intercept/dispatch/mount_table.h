// Shows the pool as a file system of its own: in the kernel's lists of mounts, and to statx().
#pragma once

#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {

// If `path` names this process's list of mounts and the pool is not mounted, returns a descriptor
// for a copy with a line for the pool. Otherwise returns kPass. Not in a Section.
long open_mount_table(const char* path, int flags);

// The pool's number in /proc/self/mountinfo. The pool must be attached.
uint64_t mount_id_of_pool();

}  // namespace arckfs_internal::preload
