// Workloads in which two processes use one file or directory. Each opens it for itself, after a
// third has made it, and that one checks it afterwards.
#pragma once

#include "bench/workloads.h"

namespace arckfs_internal {

// These run flat out for `milliseconds`, and report the slower process's `least_share` of the
// calls.
Timing time_shared_file(const Scale& scale);
// A call creates a file and unlinks the process's oldest, so the directory keeps its `names`.
Timing time_shared_directory(const Scale& scale);

// In its turn a process reads what the other has just written, and writes another piece.
Timing time_strict_turns(const Scale& scale);

}  // namespace arckfs_internal
