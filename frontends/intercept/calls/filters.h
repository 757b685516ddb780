// Finds out what a seccomp filter would do to the dispatcher's own calls, before it is installed.
#pragma once

#include <linux/filter.h>

namespace arckfs_internal::preload {

// Whether the net and the loader can work under the filter, which is the program's and may be
// anything. False if that cannot be told.
bool tolerates_net(const sock_fprog* filter);

}  // namespace arckfs_internal::preload
