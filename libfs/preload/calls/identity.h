// The umask and the credentials, of which libarckfs keeps a copy.
#pragma once

#include <sys/types.h>

namespace arckfs_internal::preload {

// After a vfork child that may have attached the pool under a mask of its own.
void restore_mask(mode_t mask);

}  // namespace arckfs_internal::preload
