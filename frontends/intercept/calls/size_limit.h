// RLIMIT_FSIZE, which the kernel cannot apply to calls that it does not see.
//
// Another process can change it with prlimit(), and nothing tells of that. So it is read again
// before it stops or shortens a call, and whenever a growing file needs more pages.
#pragma once

#include <sys/resource.h>

#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {

inline constinit std::atomic<rlim_t> size_limit = RLIM_INFINITY;

void read_size_limit();

// As many of the bytes as fit from there; or, if none does, all, so that writing them fails.
size_t up_to_size_limit(off_t start, size_t bytes);

inline bool has_size_limit() { return size_limit.load(std::memory_order_relaxed) != RLIM_INFINITY; }

// Raises SIGXFSZ, and returns -EFBIG.
long exceed_size_limit();

// Serves any call of the write() family, as far as the limit allows.
long write_within_limit(Call& call);

// Each returns kPass if the call may go on. The first is for ftruncate() and fallocate().
long check_resize_limit(const Call& call);
long check_size_limit(off_t size_now, off_t size_after);

}  // namespace arckfs_internal::preload
