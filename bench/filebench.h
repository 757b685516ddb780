// Loops like Filebench's, over `names` files of `io_bytes`. A call is one time round the loop.
// As in Trio's evaluation, each thread has its own files, and here its own log too.
#pragma once

#include "bench/workloads.h"

namespace arckfs_internal {

// Removes a file and writes it anew; appends an eighth; reads another; and stats a third.
Timing time_fileserver(const Scale& scale);
// Reads ten files, and appends to the log.
Timing time_webserver(const Scale& scale);
// bench/file_set.h has these loops. Webproxy also appends to the log.
Timing time_webproxy(const Scale& scale);
Timing time_varmail(const Scale& scale);

}  // namespace arckfs_internal
