// Workloads on the contents of one large file. Offsets are random and aligned to `io_bytes`.
#pragma once

#include "bench/workloads.h"

namespace arckfs_internal {

Timing time_reads(const Scale& scale);
// There is no warm-up, so first overwrites count. Threads write alternate pieces.
Timing time_writes(const Scale& scale);
// Of a page each, from empty to `file_bytes`.
Timing time_appends(const Scale& scale);
// Times one thread's reads of the first half, while any others write the second.
Timing time_reads_beside_writes(const Scale& scale);
// Each thread shortens a file of its own, a page at a time.
Timing time_truncations(const Scale& scale);
// Reports `append_ns`, `read_ns`, `write_ns`, and the `private_mib` that they took.
Timing time_life_of_file(const Scale& scale);

}  // namespace arckfs_internal
