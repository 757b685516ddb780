// A private mapping of a copy, in a file in memory. The kernel then does the rest as for any file:
// SIGBUS past the end, MADV_DONTNEED, mprotect(), fork.
#pragma once

#include <arckfs/arckfs.h>

namespace arckfs_internal {

// The arguments have been checked, and `bytes` is whole pages.
int map_private_copy(arckfs_file* file, void* at, size_t bytes, int protection, int flags,
                     off_t offset, void** out);

}  // namespace arckfs_internal
