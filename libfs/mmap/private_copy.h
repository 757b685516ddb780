// A private mapping of a copy, in a file in memory. The kernel then does the rest as for any file:
// SIGBUS past the end, MADV_DONTNEED, mprotect(), fork.
#pragma once

#include "libfs/mmap/regions.h"

namespace arckfs_internal::libfs {

// As add_region(), with all the flags of mmap().
int map_private_copy(Region& region, int flags);

}  // namespace arckfs_internal::libfs
