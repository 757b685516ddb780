// Copies a tree from either end to the other.
#pragma once

#include "tools/transfer/progress.h"
#include "tools/transfer/staging.h"

namespace arckfs_internal::tools::transfer {

// A file that cannot be read or made, and an attribute that cannot be kept, are told to `progress`,
// and the copy goes on. A failure names a file, and leaves no part of the copy behind.
Status copy_tree(const Spot& source, Spot destination, Progress& progress);

}  // namespace arckfs_internal::tools::transfer
