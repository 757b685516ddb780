// Whether this process may have the pipe of a twin open. If it cannot, a call on a descriptor of
// the host needs no look, and goes straight back to the kernel.
//
// A process opens such a pipe, receives it, or inherits it. An exec tells the next program whether
// there may be any to inherit, and only then does that search its descriptors.
#pragma once

#include "frontends/intercept/process/process.h"

namespace arckfs_internal::preload {

// These two set `may_hold_pipes` if they find a pipe. In a Section.
void look_for_pipe(int descriptor);
void look_for_inherited_pipes();

}  // namespace arckfs_internal::preload
