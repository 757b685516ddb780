// Workloads on many empty files, five directories deep: in one directory, or one for each thread.
#pragma once

#include "bench/workloads.h"

namespace arckfs_internal {

// These make one call for each name.
Timing time_creates(const Scale& scale);
Timing time_renames(const Scale& scale);
Timing time_moves(const Scale& scale);  // to another directory, which the threads share
Timing time_unlinks(const Scale& scale);

// These pick names at random, or take each once if the files are `foreign`.
Timing time_opens(const Scale& scale);
Timing time_stats(const Scale& scale);
// Every thread opens and closes the same file.
Timing time_opens_of_one(const Scale& scale);

// A call is one name that readdir() returns. At the end, the directory is opened again.
Timing time_listing(const Scale& scale);
// A call creates a file, writes `io_bytes`, syncs and closes it; opens and reads it; and unlinks
// it.
Timing time_mail(const Scale& scale);
// Reports `create_ns`, `stat_ns`, `open_ns`, `rename_ns`, `unlink_ns`, and the `private_mib` and
// `bytes_per_name` that the first three took.
Timing time_life_of_names(const Scale& scale);

}  // namespace arckfs_internal
