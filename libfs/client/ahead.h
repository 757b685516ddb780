// Gets leases on files that a call does not need, but that the next calls are likely to.
#pragma once

#include "libfs/client/call.h"

namespace arckfs_internal::libfs {

// Makes one request, for the files that are named from that verified line on, in the directory of
// that lease. Any of them may be left out, even the first. Claims and permits join a write lease.
[[gnu::noinline]] Outcome lease_ahead(Call& call, Token directory, const arckfs_name_line* line,
                                      arckfs_ahead_kind kind, Token join = kNoToken);

}  // namespace arckfs_internal::libfs
