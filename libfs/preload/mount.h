// Where `arckfs mount` has the same pool at the same directory, the kernel can do what the preload
// cannot: run a program, open a FIFO, bind a socket.
#pragma once

#include "libfs/preload/paths.h"

namespace arckfs_internal::preload {

// Asks the kernel each time, since a mount may come and go.
bool is_mounted();

// For a path in the pool. Returns kPass, or kAgain with a path that the kernel can follow.
long leave_to_mount(Call& call, const PathArgument& argument);

}  // namespace arckfs_internal::preload
