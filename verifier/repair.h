// Rebuilds a damaged pool around what can still be reached or recognised.
#pragma once

#include "verifier/fsck.h"

namespace arckfs_internal {

// What arckfs_state::journal holds during a repair. No journal is that long, so the pool is refused
// until a repair ends; recovery must not act on tables that are half rewritten.
inline constexpr uint64_t kRepairUnderWay = ~ARCKFS_JOURNAL_FREEING;

// Returns how many files it put in lost+found.
Result<uint64_t> repair(std::byte* base, const arckfs_superblock& superblock, Persistence mode,
                        const FsckOptions& options);

}  // namespace arckfs_internal
