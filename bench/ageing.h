// Scatters a file system's free space.
#pragma once

#include "bench/workloads.h"

namespace arckfs_internal {

// In each of `calls` rounds, one process fills the file system with files of 4 KiB to 1 MiB, eight
// at a time, and another removes nine in ten of all there are, at random. The rest stay.
// It fails if `file_bytes` of writes do not fill it, so that it cannot fill a disk by mistake.
Timing time_ageing(const Scale& scale);

}  // namespace arckfs_internal
