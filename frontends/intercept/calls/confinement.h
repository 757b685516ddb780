// Calls that the copy threads must not be there for.
#pragma once

#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {

// Makes the call, with no copy thread there. The caller is inside a Section.
long to_kernel_alone(const Call& call);

// A handler that does only that.
long confine(Call& call);

// Whether the program has other threads that use a pool descriptor in that range. They share one
// table of those, which the calling thread cannot leave. In a Section.
bool shares_pool_descriptors(int first, int end);

}  // namespace arckfs_internal::preload
