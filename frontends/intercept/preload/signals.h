// The other signals that the preload catches for its own sake. Both are called in a Section.
#pragma once

#include "frontends/intercept/process/signals.h"

namespace arckfs_internal::preload {

// From now on a probe may fault.
void catch_probes();
// From now on a SIGSYS that the net raises has its call made.
void catch_traps();

}  // namespace arckfs_internal::preload
