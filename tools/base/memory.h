// How much memory this process may use.
#pragma once

#include <cstdint>

namespace arckfs_internal::tools {

// The machine's bytes, or the limit of this process's cgroup or one above it, whichever is least.
uint64_t usable_memory();

}  // namespace arckfs_internal::tools
