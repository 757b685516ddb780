// The working directory.
#pragma once

namespace arckfs_internal::preload {

// If the process starts in a host directory that the pool hides, moves it to the pool's own.
void leave_hidden_directory();

}  // namespace arckfs_internal::preload
