// Rebuilds a damaged pool around what can still be reached or recognised.
#pragma once

#include "admin/badpages/poison_records.h"
#include "admin/fsck/fsck.h"

namespace arckfs_internal::admin {

// Returns how many files it put in lost+found. Poisoned pages that no file keeps become bad pages.
Result<uint64_t> repair(std::byte* base, const arckfs_superblock& superblock, Persistence mode,
                        const FsckOptions& options, const verifier::Pages& poisoned);

}  // namespace arckfs_internal::admin
