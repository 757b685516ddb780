// Shows the pool's name in its parent, to a program that has climbed there by "..".
//
// That is how libc and Go find a working directory whose path is too long for getcwd(). Other
// listings are left as the host has them, so that a walk of the parent does not enter the pool.
#pragma once

#include "frontends/intercept/dispatch/call.h"

namespace arckfs_internal::preload {

// Set when a path leads out of the pool and ends at its parent.
inline constinit std::atomic<bool> has_climbed_out{false};

// For a getdents64() of a host directory, while that is set.
long list_after_climbing(Call& call);

}  // namespace arckfs_internal::preload
