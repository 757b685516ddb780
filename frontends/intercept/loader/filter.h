// Spares most calls that concern only the host the change to the loader's side.
#pragma once

#include "frontends/intercept/base/hook.h"

namespace arckfs_internal::preload {

// Before the program starts. These are the calls that the loader or the dispatcher has a use for.
void set_filter(const CallSet& served);

}  // namespace arckfs_internal::preload
