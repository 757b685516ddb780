#pragma once

#include "libfs/preload/call.h"

namespace arckfs_internal::preload {

// Makes the call, with no copy thread there. The caller is inside a Section.
long to_kernel_alone(const Call& call);

// A handler that does only that.
long confine(Call& call);

}  // namespace arckfs_internal::preload
