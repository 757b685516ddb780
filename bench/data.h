// Workloads on the contents of one large file.
#pragma once

#include "bench/workloads.h"

namespace arckfs_internal {

Timing time_page_reads(const Scale& scale);
Timing time_page_writes(const Scale& scale);
Timing time_small_writes(const Scale& scale);
Timing time_appends(const Scale& scale);

}  // namespace arckfs_internal
