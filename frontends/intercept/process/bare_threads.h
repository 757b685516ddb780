// Copy threads that libc does not know of.
//
// pthread_create() calls malloc(), which a system call must not. It would also end the fast paths
// that libc and the preload take while a program has one thread, and so slow every small call.
#pragma once

#include "libfs/internal.h"

namespace arckfs_internal::preload {

// They are started inside a Section, and never by a vfork child.
extern const libfs::Interceptor kBareThreads;

}  // namespace arckfs_internal::preload
