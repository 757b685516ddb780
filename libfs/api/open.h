// What the preload needs of opening and making files, beyond the API.
#pragma once

#include <arckfs/arckfs.h>

#include <optional>

namespace arckfs_internal {

// If set, this thread makes files under it, and not under the attachment's umask. For a vfork
// child, which has its own umask in its parent's memory.
inline constinit thread_local std::optional<mode_t> thread_umask [[gnu::tls_model("initial-exec")]];

// Takes O_NOFOLLOW out of the status flags of a file that was opened with it only for safety.
void forget_no_follow(arckfs_file* file);

}  // namespace arckfs_internal
