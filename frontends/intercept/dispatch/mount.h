// Where `arckfs mount` has the same pool at the same directory, the kernel can do what the preload
// cannot: run a program, open a FIFO, bind a socket.
#pragma once

#include "frontends/intercept/dispatch/paths.h"

namespace arckfs_internal::preload {

// Returns a descriptor of the host if the path still leads to that file. It has O_PATH, since the
// path may lead to anything by now.
long find_in_mount(const std::string& path, const Identity& wanted);

// Whether the kernel is running the file as a program, from the mount. It is asked only about one
// that has an execute bit. In a Section.
bool is_running(const Place& place, int flags);

// For a call that has failed with libfs::kMovedToMount. Returns kPass, once the kernel can serve
// it, or else its result. Not inside a Section.
[[gnu::cold]] long follow_to_mount(Call& call);

// For a path in the pool. Returns kPass, or kAgain with a path that the kernel can follow.
long leave_to_mount(Call& call, const PathArgument& argument);

}  // namespace arckfs_internal::preload
