// Rebuilds a damaged pool around what can still be reached or recognised.
#pragma once

#include "verifier/fsck.h"

namespace arckfs_internal {

// Returns how many files it put in lost+found.
Result<uint64_t> repair(std::byte* base, const arckfs_superblock& superblock, Persistence mode,
                        const FsckOptions& options);

}  // namespace arckfs_internal
