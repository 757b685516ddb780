// Lets the preload share a process with a sanitizer's runtime. Without one, these do nothing.
#pragma once

namespace arckfs_internal::preload {

bool has_sanitizer();

// Starts the runtime, and takes the preload out of its sight. Comes before any other call of libc.
void start_sanitizer();

// Has the runtime's reports reach a standard error that is in the pool.
void forward_sanitizer_reports();

}  // namespace arckfs_internal::preload
