// A page of a mapping may be shown only when it is first touched. The kernel's touch would fail the
// call, and the library's could come while it holds a lock. So a call's buffers are shown first.
#pragma once

#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {

void show_buffers_slowly(const Call& call);

inline void show_buffers(const Call& call) {
  if (!libfs::covered_regions.empty()) [[unlikely]] {
    show_buffers_slowly(call);
  }
}

}  // namespace arckfs_internal::preload
