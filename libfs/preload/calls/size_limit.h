// RLIMIT_FSIZE, which the kernel cannot apply to calls that it does not see.
#pragma once

#include <sys/resource.h>

#include "libfs/preload/call.h"

namespace arckfs_internal::preload {

inline constinit std::atomic<rlim_t> size_limit = RLIM_INFINITY;

void read_size_limit();

// As many of the bytes as fit from there; or, if none does, all, so that writing them fails.
size_t up_to_size_limit(off_t start, size_t bytes);

// Each returns kPass if the call may go on. The first may have shortened it.
long check_write_limit(Call& call);
long check_size_limit(off_t size_now, off_t size_after);

// For a handler of a call that can make an open file larger.
template <Handler kHandler>
long within_size_limit(Call& call) {
  const bool limited = size_limit.load(std::memory_order_relaxed) != RLIM_INFINITY;
  const long refusal = limited ? check_write_limit(call) : kPass;
  return refusal != kPass ? refusal : kHandler(call);
}

}  // namespace arckfs_internal::preload
