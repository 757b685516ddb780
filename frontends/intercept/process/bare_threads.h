// Copy threads that libc does not know of.
//
// pthread_create() calls malloc(), which a system call must not. It would also end the shortcuts
// that libc and the preload take while a program has one thread, and so slow every small call.
#pragma once

#include "libfs/client/copy_threads.h"

namespace arckfs_internal::preload {

// They are started inside a Section, and never by a vfork child.
extern const ThreadKit kBareThreads;

}  // namespace arckfs_internal::preload
