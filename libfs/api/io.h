// Writing under RLIMIT_FSIZE, for the ways in that must keep it.
#pragma once

#include <arckfs/arckfs.h>

#include <cerrno>

namespace arckfs_internal {

// The write would have started at or past its limit.
inline constexpr int kPastLimit = -EDOM;

// As arckfs_pwritev(), but it is cut short at the offset `limit`, wherever it turns out to start.
ssize_t write_up_to(arckfs_file* file, const iovec* parts, int count, off_t offset, int flags,
                    uint64_t limit);

}  // namespace arckfs_internal
