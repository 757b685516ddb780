// Reads a whole file of a live pool as it was at one instant. The attachment is in no trust group,
// writes nothing, and has one thread.
#pragma once

#include "tools/transfer/entry.h"

namespace arckfs_internal::transfer {

Result<Attributes> read_attributes(arckfs_file* file);
// EBUSY if the file does not hold still for long enough. With `freeze`, its writers wait as long as
// it takes.
Result<Attributes> read_at_instant(arckfs_file* file, Sink& sink, bool freeze);

}  // namespace arckfs_internal::transfer
