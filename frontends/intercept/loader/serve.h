// Serves a call on the loader's side. The dispatcher gets all but those that make, end or
// re-equip a thread.
#pragma once

#include "frontends/intercept/loader/context.h"

namespace arckfs_internal::preload {

// Before the program starts.
void prepare_to_serve();

// These return what a handler would, with no kAgain. The first is for fork() and its relatives.
long serve_clone(Context& context);
long serve_exit(Context& context);
long serve_signal_stack(Context& context);

}  // namespace arckfs_internal::preload
