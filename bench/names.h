// Workloads on many empty files in one directory, five directories deep.
#pragma once

#include "bench/workloads.h"

namespace arckfs_internal {

Timing time_creates(const Scale& scale);
Timing time_opens(const Scale& scale);
Timing time_stats(const Scale& scale);
Timing time_renames(const Scale& scale);
Timing time_unlinks(const Scale& scale);

}  // namespace arckfs_internal
